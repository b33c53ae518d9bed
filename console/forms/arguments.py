"""A tool's arguments as a form."""

from typing import Any
from uuid import uuid4

from django import forms
from django.utils.html import escape

from catalog.compiled.tools import CompiledTool
from catalog.models import OPERATION_KEY
from console.forms.fields import YamlField, field_for
from foundation.text.display import shorten
from foundation.text.jsontext import JSON

_MORE = "(more)"


class ArgumentsForm(forms.Form):
    """It only gives each value its type. The pipeline does the checking, and says what it would say to a model."""

    def __init__(self, tool: CompiledTool, data: Any = None) -> None:
        super().__init__(data, prefix="argument", label_suffix="")
        schema = tool.listing_with_reader["inputSchema"]
        for name, part in schema.get("properties", {}).items():
            part = part if isinstance(part, dict) else {}
            field = self.fields[name] = _field(name, part, sensitive=[name] in tool.secret_places)
            field.label = name if name in schema.get("required", ()) else f"{name} (optional)"
            field.help_text = escape(shorten(str(part.get("description", "")), 300))
        if tool.is_write:
            # One key for each showing of the form, so that sending it twice runs the write once.
            self.fields[OPERATION_KEY] = forms.CharField(widget=forms.HiddenInput, initial=uuid4)
        if not tool.input_schema.get("properties") and tool.input_schema.get("additionalProperties") is not False:
            self.fields[_MORE] = YamlField(label="Arguments, as YAML or JSON (optional)", exact=True)

    def clean(self) -> JSON:
        if not isinstance(self.cleaned_data.get(_MORE), dict | None):
            self.add_error(_MORE, "Write them as a mapping, such as: name: checkout")
        return self.cleaned_data

    def arguments(self) -> JSON:
        given = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        more = given.pop(_MORE, {})
        return dict(more) | given


def _field(name: str, schema: JSON, *, sensitive: bool) -> forms.Field:
    kind = schema.get("type")
    if sensitive and kind == "string":
        return forms.CharField(required=False, strip=False, widget=forms.PasswordInput({"autocomplete": "off"}))
    if kind == "boolean":
        return forms.NullBooleanField(widget=forms.Select(choices=[("", ""), ("true", "true"), ("false", "false")]))
    if kind == "string" or (kind in ("integer", "number") and "enum" not in schema):
        return field_for(name, {key: schema[key] for key in ("type", "enum") if key in schema}, required=False)
    return YamlField(rows=2, exact=True)

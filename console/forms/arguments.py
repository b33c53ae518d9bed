"""A tool's arguments as a form."""

from typing import Any
from uuid import uuid4

from django import forms
from django.utils.html import escape
from jsonpointer import resolve_pointer

from catalog.compiled.tools import CompiledTool
from catalog.models import OPERATION_KEY
from console.forms.fields import YamlField, field_for
from foundation.text.display import shorten
from foundation.text.jsontext import JSON

_MORE = "(more)"
_DEEPEST = 3


class ArgumentsForm(forms.Form):
    """It only gives each value its type. The pipeline does the checking, and says what it would say to a model."""

    def __init__(self, tool: CompiledTool, data: Any = None) -> None:
        super().__init__(data, prefix="argument", label_suffix="")
        schema = tool.listing_with_reader["inputSchema"]
        for name, part in schema.get("properties", {}).items():
            part = part if isinstance(part, dict) else {}
            field = self.fields[name] = _field(name, _plain(part, schema), sensitive=[name] in tool.secret_places)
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


def _plain(part: JSON, whole: JSON, depth: int = 0) -> JSON:
    """The type and values of an argument that may be nullable, a union or a reference. What can be text, is."""
    target = resolve_pointer(whole, part["$ref"][1:], None) if str(part.get("$ref")).startswith("#/") else None
    options = [one for key in ("anyOf", "oneOf", "allOf") for one in part.get(key, ())] + [target]
    inner = [_plain(one, whole, depth + 1) for one in options if isinstance(one, dict) and depth < _DEEPEST]
    own = part.get("type") or ("object" if "properties" in part else "array" if "items" in part else [])
    types = {*([own] if isinstance(own, str) else own), *(one["type"] for one in inner if not own)} - {"null"}
    values = [value for value in part.get("enum", ()) if value is not None]
    if values and not all(isinstance(value, str) for value in values):
        return {"type": "values"}
    kind = "null" if own == "null" else "string" if "string" in types or not types else "".join(sorted(types))
    return {"type": kind} | ({"enum": values} if values else {})


def _field(name: str, schema: JSON, *, sensitive: bool) -> forms.Field:
    kind = schema["type"]
    if sensitive and kind == "string":
        widget = forms.PasswordInput({"autocomplete": "off"})
        return forms.CharField(required=False, strip=False, widget=widget)
    if kind == "string" and "enum" not in schema:
        return forms.CharField(required=False, strip=False)
    if kind == "boolean":
        return forms.NullBooleanField(widget=forms.Select(choices=[("", ""), ("true", "true"), ("false", "false")]))
    if kind in ("string", "integer", "number"):
        return field_for(name, schema, required=False)
    return YamlField(rows=2, exact=True)

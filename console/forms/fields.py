import math
import textwrap
from collections.abc import Callable
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from catalog.formats import yamltext
from console.forms.rows import Choices
from foundation.problems import Invalid
from foundation.text.jsontext import JSON, number
from tenants.models import Group


class LongText(forms.CharField):
    def __init__(self, *, rows: int = 3, code: bool = False, required: bool = False, **options: Any) -> None:
        attrs = {"rows": rows} | ({"class": "code", "spellcheck": "false"} if code else {})
        super().__init__(widget=forms.Textarea(attrs), required=required, strip=False, **options)

    def to_python(self, value: Any) -> Any:
        return str(super().to_python(value)).replace("\r\n", "\n")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.to_python(initial), data)


class YamlField(LongText):
    def __init__(self, *, rows: int = 6, exact: bool = False, **options: Any) -> None:
        self._exact = exact
        super().__init__(rows=rows, code=True, **options)

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str | None) else textwrap.dedent(yamltext.dump(value))

    def clean(self, value: Any) -> Any:
        try:
            return yamltext.load(super().clean(value), exact=self._exact)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


class NumberField(forms.FloatField):
    def to_python(self, value: Any) -> Any:
        rounded = super().to_python(value)
        if rounded is None or not math.isfinite(rounded):
            return rounded
        if (text := str(value).strip()).lstrip("+-").isdecimal():
            return int(text)
        if not isinstance(number(text), float):
            raise forms.ValidationError(yamltext.TOO_MANY_DIGITS.capitalize() + ".")
        return rounded


class _PickerWidget(forms.CheckboxSelectMultiple):
    """Django renders a template for each option, which takes seconds for thousands of them."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        picked = {value} if isinstance(value, str) else set(value or ())
        keys = dict.fromkeys([*(key for key, _ in self.choices), *picked])
        boxes = format_html_join(
            "",
            '<label><input type="checkbox" name="{0}" value="{1}"{2}> {1}</label>',
            ((name, key, " checked" * (key in picked)) for key in sorted(keys, key=lambda key: key not in picked)),
        )
        return format_html(
            '<div class="picker" role="group" aria-label="{0}" data-picker="{0}">{1}</div>',
            name,
            boxes or "There are none yet.",
        )


class Picker(forms.MultipleChoiceField):
    def __init__(self, choices: Callable[[], Choices], **options: Any) -> None:
        super().__init__(choices=choices, required=False, widget=_PickerWidget, **options)

    def validate(self, value: list[str]) -> None:
        """Django would read the choices again for each value."""
        for unknown in set(value) - {key for key, _ in self.widget.choices}:
            raise forms.ValidationError(self.error_messages["invalid_choice"], params={"value": unknown})


class _SearchWidget(forms.TextInput):
    options: Callable[[], Choices]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        own = {"list": f"{name}-list", "autocomplete": "off", "placeholder": "Type to search"}
        options = format_html_join("", '<option value="{}">', ((key,) for key, _ in self.options()))
        box = super().render(name, value, (attrs or {}) | own, renderer)
        return format_html('{}<datalist id="{}-list">{}</datalist>', box, name, options)


class Searched(forms.CharField):
    """One of many names, which the browser offers as they are typed. The editor checks that it exists."""

    def __init__(self, options: Callable[[], Choices], *, required: bool = False, **more: Any) -> None:
        widget = _SearchWidget()
        widget.options = options
        super().__init__(widget=widget, required=required, **more)


def choices(*values: str) -> Choices:
    return [(value, value or "—") for value in values]


def names_of(model: Any, field: str = "name", *first: str) -> Callable[[], Choices]:
    """Choices that are read when the form is shown, in the tenant then in scope."""
    return lambda: choices(*first, *model.objects.values_list(field, flat=True))


def secret_field(**options: Any) -> forms.CharField:
    """It shows only what was just typed, so that an error elsewhere does not lose it. No document has a stored one."""
    widget = forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
    return forms.CharField(required=False, widget=widget, **options)


def relay_field(help_text: str) -> forms.MultipleChoiceField:
    features = choices("logging", "roots", "sampling")
    return forms.MultipleChoiceField(
        choices=features, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


def field_for(name: str, schema: JSON, *, required: bool) -> forms.Field:
    """A field for one property of an elicitation form's schema."""
    common: dict[str, Any] = {"label": schema.get("title", name), "initial": schema.get("default")}
    if schema.get("type") == "boolean":
        return forms.BooleanField(required=False, **common)
    if schema.get("type") == "array":
        return forms.MultipleChoiceField(choices=_options(schema.get("items", {})), required=required, **common)
    if options := _options(schema):
        return forms.ChoiceField(choices=[("", ""), *options], required=required, **common)
    numeric = {"integer": forms.IntegerField, "number": NumberField}
    return numeric.get(str(schema.get("type")), forms.CharField)(required=required, **common)


def _options(schema: JSON) -> Choices:
    titled = schema.get("oneOf") or schema.get("anyOf") or []
    plain = [(value, value) for value in schema.get("enum", ())]
    return plain or [(option["const"], option.get("title", option["const"])) for option in titled if "const" in option]


def owner_field() -> forms.ChoiceField:
    return forms.ChoiceField(
        choices=lambda: [("", "No group: any approver decides, and all are told"), *names_of(Group)()],
        required=False,
        help_text="The team whose approvers decide its writes, where a rule names no other. Only they are told.",
    )

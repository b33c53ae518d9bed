"""A running tool's questions as web forms, for hosts that cannot show forms."""

from typing import Any

from django import forms

from foundation.jsontext import JSON


def _options(schema: JSON) -> list[tuple[str, str]]:
    titled = schema.get("oneOf") or schema.get("anyOf") or []
    plain = [(value, value) for value in schema.get("enum", ())]
    return plain or [(option["const"], option.get("title", option["const"])) for option in titled if "const" in option]


def _field(name: str, schema: JSON, required: bool) -> forms.Field:
    common: dict[str, Any] = {
        "label": schema.get("title", name),
        "initial": schema.get("default"),
        "required": required,
    }
    if schema.get("type") == "boolean":
        return forms.BooleanField(label=common["label"], initial=common["initial"], required=False)
    if schema.get("type") == "array":
        return forms.MultipleChoiceField(choices=_options(schema.get("items", {})), **common)
    if options := _options(schema):
        return forms.ChoiceField(choices=[("", ""), *options], **common)
    numeric = {"integer": forms.IntegerField, "number": forms.FloatField}
    return numeric.get(str(schema.get("type")), forms.CharField)(**common)


class QuestionForm(forms.Form):
    def __init__(self, key: str, question: JSON, data: Any = None) -> None:
        super().__init__(data, prefix=f"answer-{key}")
        self.key, self.message = key, question["params"].get("message", "")
        schema = question["params"].get("requestedSchema", {})
        for name, part in schema.get("properties", {}).items():
            self.fields[name] = _field(name, part, name in schema.get("required", ()))

    def response(self) -> JSON:
        return {"action": "accept", "content": {k: v for k, v in self.cleaned_data.items() if v not in (None, "", [])}}


def question_forms(questions: JSON, data: Any = None) -> list[QuestionForm]:
    return [QuestionForm(key, q, data) for key, q in questions.items() if q["method"] == "elicitation/create"]

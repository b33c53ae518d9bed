"""Arguments that the user is asked for when a call leaves them out."""

from typing import Annotated

from pydantic import Field

from catalog.formats.specs import Line, Name, Spec
from foundation.problems import Invalid
from foundation.text.jsontext import JSON

_FORM_TYPES = ("string", "integer", "number", "boolean")
_FORM_KEYWORDS = ("type", "title", "description", "enum", "minLength", "maxLength", "minimum", "maximum")


class Ask(Spec):
    message: Line
    arguments: list[Line] = Field(min_length=1, max_length=20)


Asks = Annotated[dict[Name, Ask], Field(max_length=5)]


def check_asks(asks: dict[str, Ask], properties: JSON) -> None:
    for key, ask in asks.items():
        for name in ask.arguments:
            if not isinstance(properties.get(name), dict) or properties[name].get("type") not in _FORM_TYPES:
                message = f"{name!r} must be an argument that is text, a number or a boolean, and is not sensitive"
                raise Invalid.at("ask", key, "arguments", message=message)


def asked_names(asks: JSON) -> set[str]:
    return {name for ask in asks.values() for name in ask["arguments"]}


def forms_for(asks: JSON, properties: JSON, given: JSON) -> JSON:
    """An input request for each form that has an argument missing."""
    forms: JSON = {}
    for key, ask in asks.items():
        missing = [name for name in ask["arguments"] if name not in given and name in properties]
        fields = {name: {k: v for k, v in properties[name].items() if k in _FORM_KEYWORDS} for name in missing}
        schema = {"type": "object", "properties": fields, "required": missing}
        params = {"mode": "form", "message": ask["message"], "requestedSchema": schema}
        forms |= {key: {"method": "elicitation/create", "params": params}} if missing else {}
    return forms

"""Trying a description's own examples on the tool that it became. Where they disagree, one of them is wrong."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from catalog.formats.schemas import Validator
from catalog.imports.openapi.description import MALFORMED, Description, Unservable
from catalog.imports.openapi.schemas import Converter
from foundation.text.display import shorten
from foundation.text.jsontext import JSON

_MOST = 25
_MOST_FIELDS = 500


def misfits(
    description: Description, converter: Converter, tool: JSON, parameters: list[JSON], body: JSON | None
) -> list[str]:
    faults: list[str] = []
    for trials in (_of_parameters(description, tool, parameters), _of_body(description, tool, body) if body else ()):
        # A call needs no example, so one that cannot be read costs nothing.
        with suppress(Unservable, *MALFORMED):
            for trial in trials:
                converter.keep_time()
                faults += trial
    found = shorten("; ".join(dict.fromkeys(faults)), 400)
    return [f"An example in the description does not fit the schema, and would be refused ({found})."] * bool(found)


def fields_in(description: Description, media: JSON) -> list[str]:
    """The fields that a body's examples have."""
    with suppress(Unservable, *MALFORMED):
        return [name for value in _values(description, media) if isinstance(value, dict) for name in value][
            :_MOST_FIELDS
        ]
    return []


def _of_parameters(description: Description, tool: JSON, parameters: list[JSON]) -> Iterator[list[str]]:
    described = {(parameter["in"], parameter["name"]): parameter for parameter in parameters}
    for argument, to in tool["http"].get("parameters", {}).items():
        for value in _values(description, described.get((to["in"], to.get("name", argument)), {})):
            schema = {"properties": {argument: tool["input_schema"]["properties"][argument]}}
            yield Validator(schema).faults({argument: value})


def _of_body(description: Description, tool: JSON, body: JSON) -> Iterator[list[str]]:
    http, schema = tool["http"], tool["input_schema"]
    places = {a: to for a, to in http.get("parameters", {}).items() if to["in"] in ("body", "payload")}
    fields = {to.get("name", argument): argument for argument, to in places.items() if to["in"] == "body"}
    media = body["content"].get(http.get("content_type", "application/json"))
    if not (places and media and http["body"] == "json"):
        return
    only_body = {
        "properties": {argument: schema["properties"][argument] for argument in places},
        "required": [argument for argument in schema.get("required", ()) if argument in places],
    }
    for value in _values(description, description.follow(media)):
        if not fields:
            yield Validator(only_body).faults(dict.fromkeys(places, value))
        elif not isinstance(value, dict):
            yield ["the body must be an object"]
        else:
            if not schema["additionalProperties"]:
                yield [f"{name} is not an argument" for name in value if name not in fields]
            yield Validator(only_body).faults({fields[name]: v for name, v in value.items() if name in fields})


def _values(description: Description, holder: JSON) -> Iterator[Any]:
    schema = description.resolve(holder.get("schema"))
    for place in (holder, schema if isinstance(schema, dict) else {}):
        if "example" in place:
            yield description.resolve(place["example"])
    for example in list(description.follow(holder.get("examples") or {}).values())[:_MOST]:
        if "value" in (example := description.follow(example)):
            yield example["value"]

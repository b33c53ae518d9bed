"""Some hosts send every argument as text, such as "[1, 2]" for an array. A model cannot correct that."""

from contextlib import suppress
from typing import Any

from jsonpointer import resolve_pointer

from foundation.text import jsontext
from foundation.text.jsontext import JSON, inexact_place

_KINDS = {
    list: {"array"},
    dict: {"object"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    type(None): {"null"},
}


def arguments_without_text(schema: JSON) -> dict[str, set[str]]:
    """The arguments that can never be text, each with the types that it can have."""
    found = {name: _types(part, schema, 4) for name, part in schema.get("properties", {}).items()}
    return {name: types for name, types in found.items() if types and "string" not in types}


def _types(part: Any, root: JSON, depth: int) -> set[str]:
    """With "string" wherever the schema does not rule it out."""
    if not (depth and isinstance(part, dict)):
        return {"string"}
    if declared := part.get("type"):
        return {declared} if isinstance(declared, str) else set(declared)
    if reference := part.get("$ref"):
        return (
            _types(resolve_pointer(root, reference[1:], None), root, depth - 1) if reference[:2] == "#/" else {"string"}
        )
    alternatives = part.get("anyOf") or part.get("oneOf") or part.get("allOf", [])[:1] or [True]
    return (
        {kind for one in alternatives for kind in _types(one, root, depth - 1)} if len(alternatives) < 9 else {"string"}
    )


def unquoted(arguments: JSON, not_text: dict[str, set[str]]) -> JSON:
    for name in not_text:
        if isinstance(text := arguments.get(name), str):
            with suppress(ValueError):
                value = jsontext.parse(text, exact=True)
                if _KINDS.get(type(value), set()) & not_text[name] and inexact_place(value) is None:
                    arguments = arguments | {name: value}
    return arguments

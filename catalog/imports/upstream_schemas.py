"""An MCP server's schema in a form that hosts accept and Signalbox can check. What changes accepts more, never less."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import re2
from jsonpointer import resolve_pointer

from catalog.compiled.compatibility import SAFE_ARGUMENT
from catalog.formats.schemas import check_schema, compile_pattern, subschemas
from catalog.imports.offers import listed
from catalog.models import OPERATION_KEY, OPERATION_REASON
from foundation.problems import Invalid
from foundation.text.jsontext import JSON, canonical

_COMBINERS = ("allOf", "anyOf", "oneOf")
_MAX_BRANCHES = 200
# At the top, these would go on using an argument's old name.
_NAMING_KEYWORDS = (
    *("if", "then", "else", "not", "dependentRequired", "dependentSchemas", "dependencies"),
    *("propertyNames", "patternProperties"),
)
_FLATTENED = ("type", "properties", "required", "additionalProperties", "title", "description", "$ref", *_COMBINERS)


@dataclass
class Converted:
    schema: JSON
    # The server's name for each argument that has another here.
    names: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def input_schema(listed_schema: Any, known: Mapping[str, str]) -> Converted:
    """`known` has the name here of each of the server's arguments that must keep it. Raises Invalid."""
    if not listed_schema:
        note = "The server gives no schema for it, so it takes any arguments."
        return Converted({"type": "object", "additionalProperties": True}, notes=[note])
    result = output_schema(listed_schema)
    if not result.schema.keys().isdisjoint((*_COMBINERS, "$ref")):
        _flatten(result)
    if result.schema.setdefault("type", "object") != "object":
        raise Invalid.at(message="its arguments are not of type object")
    _rename(result, known)
    if bare := [p for p in subschemas(result.schema) if "array" in _types(p) and "items" not in p]:
        for part in bare:
            part["items"] = {}
        result.notes.append("Arrays without `items` got an empty one, which some hosts need.")
    check_schema(result.schema)
    return result


def output_schema(listed_schema: Any) -> Converted:
    """Raises Invalid."""
    if not isinstance(listed_schema, dict):
        raise Invalid.at(message="it is not a mapping")
    check_schema(listed_schema, parts=False)
    result = Converted(copy.deepcopy(listed_schema))
    parts, dropped = list(subschemas(result.schema)), []
    for part in parts:
        if "pattern" in part and not _runs(part["pattern"]):
            dropped.append(part.pop("pattern"))
        for pattern in [pattern for pattern in part.get("patternProperties", ()) if not _runs(pattern)]:
            dropped.append(pattern)
            del part["patternProperties"][pattern]
            part["additionalProperties"] = True
    if dropped:
        _undo_negations(parts)
        result.notes.append(f"Patterns that RE2 cannot run are left for the server to check: {listed(dropped)}.")
    check_schema(result.schema)
    return result


def _runs(pattern: str) -> bool:
    try:
        compile_pattern(pattern)
    except re2.error:
        return False
    return True


def _undo_negations(parts: list[JSON]) -> None:
    """Under these keywords, a part that now accepts more would make the whole accept less."""
    for part in parts:
        for keyword in ("not", "if", "then", "else", "maxContains"):
            part.pop(keyword, None)
        if "oneOf" in part:
            part["anyOf"] = part.pop("oneOf")


def _flatten(result: Converted) -> None:
    root, lost = result.schema, set()
    room = [_MAX_BRANCHES]

    def flat(part: Any) -> JSON:
        room[0] -= 1
        if room[0] < 0:
            raise Invalid.at(
                message=f"it has over {_MAX_BRANCHES} alternatives at its top, or they go round in a circle"
            )
        if not isinstance(part, dict):
            return {}
        if part is not root:
            lost.update(part.keys() - set(_FLATTENED))
        together = [part, *map(flat, part.get("allOf", ()))]
        if "$ref" in part:
            together.append(flat(resolve_pointer(root, part["$ref"][1:], None)))
        for keyword in (keyword for keyword in ("anyOf", "oneOf") if keyword in part):
            lost.add(keyword)
            together.append(_joined([flat(branch) for branch in part[keyword]], "anyOf"))
        return _joined(together, "allOf")

    merged = flat(root)
    choices = [
        branch.get("required")
        for key in ("anyOf", "oneOf")
        for branch in root.get(key, ())
        if branch is not True and branch
    ]
    result.schema = {k: v for k, v in root.items() if k not in (*_COMBINERS, "$ref", "unevaluatedProperties")} | merged
    if choices and all(choices) and len(set(map(canonical, choices))) > 1:
        advice = f"Give {', or '.join(' and '.join(names) for names in choices)}."
        result.schema["description"] = f"{root.get('description', '')} {advice}".strip()
    checks = f" The server checks {listed(sorted(lost))}." * bool(lost)
    result.notes.append(f"Its schema was flattened to one object, since hosts drop other shapes.{checks}")


def _joined(parts: list[JSON], keyword: str) -> JSON:
    """One object schema for all of these, or for any of them."""
    choices: dict[str, dict[str, Any]] = {}
    for part in parts:
        for name, schema in part.get("properties", {}).items():
            choices.setdefault(name, {})[canonical(schema)] = schema
    properties = {
        name: next(iter(found.values())) if len(found) == 1 else {keyword: list(found.values())}
        for name, found in choices.items()
    }
    lists = [part.get("required", ()) for part in parts]
    required = [name for names in lists for name in names if keyword == "allOf" or all(name in n for n in lists)]
    # Signalbox refuses an argument that is not declared, so one that is only required must be.
    properties |= {name: {} for names in lists for name in names if name not in properties}
    if keyword == "allOf":
        properties = {name: _without_blanks(schema) for name, schema in properties.items()}
    is_open = any(part.get("additionalProperties") not in (None, False) for part in parts)
    joined = {"properties": properties, "required": list(dict.fromkeys(required))}
    return {key: value for key, value in joined.items() if value} | ({"additionalProperties": True} if is_open else {})


def _without_blanks(schema: Any) -> Any:
    if not (isinstance(schema, dict) and schema.keys() == {"allOf"}):
        return schema
    parts = [part for part in schema["allOf"] if part != {}]
    return {"allOf": parts} if len(parts) > 1 else parts[0] if parts else {}


def _rename(result: Converted, known: Mapping[str, str]) -> None:
    schema = result.schema
    theirs = list(schema.get("properties", {}))
    ours = {name: known[name] for name in theirs if name in known}
    taken = {OPERATION_KEY, OPERATION_REASON, *known.values()}
    # Good names are given out first, so that none is taken by a repaired one.
    for name in sorted((name for name in theirs if name not in ours), key=lambda n: not SAFE_ARGUMENT.fullmatch(n)):
        base = name if SAFE_ARGUMENT.fullmatch(name) else re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:58]
        options = (f"{base or 'argument'}{f'_{n}' * (n > 1)}" for n in range(1, len(taken) + len(theirs) + 2))
        ours[name] = next(o for o in options if o not in taken and (o == name or o not in schema["properties"]))
        taken.add(ours[name])
    result.names = {ours[name]: name for name in theirs if ours[name] != name}
    if not result.names:
        return
    for part in subschemas(schema):
        steps = part.get("$ref", "").split("/")
        if steps[:2] == ["#", "properties"] and len(steps) > 2:
            part["$ref"] = "/".join([*steps[:2], ours.get(steps[2], steps[2]), *steps[3:]])
    schema["properties"] = {ours[name]: part for name, part in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [ours.get(name, name) for name in schema["required"]]
    renamed = listed([f"{name} is {ours_}" for ours_, name in result.names.items()])
    result.notes.append(f"Arguments are renamed for hosts, and reach the server under its own names: {renamed}.")
    if dropped := [keyword for keyword in _NAMING_KEYWORDS if schema.pop(keyword, None) is not None]:
        result.notes.append(f"The server checks {listed(dropped)}.")


def _types(schema: JSON) -> list[Any]:
    return declared if isinstance(declared := schema.get("type"), list) else [declared]

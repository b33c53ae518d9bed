"""A description's schemas in a form that every host accepts: no references, `items` on arrays, bounded size."""

import json
import re
import time
from functools import lru_cache
from typing import Any

import re2

from catalog.formats.schemas import compile_pattern
from catalog.imports.offers import listed, prose
from catalog.imports.openapi.description import Description, Unservable
from foundation.problems import Refused
from foundation.text.jsontext import JSON, canonical, normalized

MAX_SECONDS = 30
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_NOT_TEXT = {
    *_COUNTS,
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("nullable", "readOnly", "uniqueItems", "additionalProperties"),
}
_MAX_CHARACTERS = 30_000
_MAX_STEPS = 3000
# A schema that is too large at one depth is tried at the next. What is cut accepts more, never less.
_DEPTHS = (12, 6, 4, 3, 2, 1)
_NESTING = ("items", "prefixItems", "additionalProperties", "oneOf", "anyOf")
# OpenAPI does not allow a reference in place of these, but bundlers do, so descriptions have them.
_KEPT_ELSEWHERE = ("properties", "required", "enum", "allOf", "oneOf", "anyOf")
_UNCHECKED = (
    *("oneOf", "not", "if", "multipleOf", "prefixItems", "contains", "patternProperties", "propertyNames"),
    *("dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"),
    "$dynamicRef",
)
# Holds the keywords that two parts of an allOf both had. Only the later one's is kept.
_OVERRIDDEN = "x-signalbox-overridden"
_LIMITING = (*_COUNTS, "minimum", "maximum", "enum", "pattern", "items", "oneOf", "anyOf")
_LOSSES = {
    "cut": "Its schema is recursive or very large, so any value is accepted inside {}.",
    "unchecked": "These are left for the service to check: {}.",
    "read-only": "Read-only fields are left out: {}.",
    "words": "Descriptions that are too long or cannot be read are cut: {}.",
}
# The sort of loss, the keyword if it is about one, and the place in the value.
_Loss = tuple[str, str, str]


class _TooLarge(Exception):
    pass


class _Declared(dict[str, Any]):
    """A nested schema, with the references that led to the place where it is written."""

    def __init__(self, schema: JSON, path: tuple[str, ...]) -> None:
        super().__init__(schema)
        self.path = path


class Losses:
    """What a conversion left out, by the sort of loss."""

    def __init__(self) -> None:
        self._places: dict[str, dict[str, None]] = {}

    def add(self, sort: str, place: str) -> None:
        self._places.setdefault(sort, {})[place] = None

    def notes(self) -> list[str]:
        return [words.format(listed(list(self._places[s]))) for s, words in _LOSSES.items() if s in self._places]


class Converter:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._steps = 0
        self._deadline = time.monotonic() + MAX_SECONDS
        self._converted: dict[str, tuple[JSON, list[_Loss]]] = {}
        self._lost: list[_Loss] = []
        # Operations share their parameters, and models their fields.
        self._prose = lru_cache(maxsize=10_000)(prose)

    def convert(self, schema: Any, losses: Losses, name: str) -> JSON:
        """Many operations share a schema, so each is worked out once. The caller may change only its top level."""
        key = json.dumps(schema)
        if key not in self._converted:
            self._converted[key] = self._fitted(schema), list(dict.fromkeys(self._lost))
        converted, lost = self._converted[key]
        for sort, keyword, place in lost:
            where = place[1:] if name == "body" and place.startswith(".") else name + place
            losses.add(sort, f"{keyword} in {where}" if keyword else where)
        return dict(converted)

    def keep_time(self) -> None:
        if time.monotonic() - self._description.reading_seconds > self._deadline:
            raise Refused(f"This description's schemas take over {MAX_SECONDS} s to expand. Import it in parts.")

    def flat(self, schema: Any) -> JSON:
        """Only its top level is worked out."""
        self._steps = 0
        try:
            return self._flatten(schema, ())[0]
        except _TooLarge:
            return {}

    def words(self, value: Any, limit: int, losses: Losses, name: str) -> str:
        text, is_whole = self._words(value, limit)
        if not is_whole:
            losses.add("words", name)
        return text

    def _words(self, value: Any, limit: int) -> tuple[str, bool]:
        try:
            value = self._description.resolve(value)
        except Unservable:
            return "", False
        return (self._prose(value, limit), len(value.strip()) <= limit) if isinstance(value, str) else ("", True)

    def _fitted(self, schema: Any) -> JSON:
        for depth in _DEPTHS:
            self._steps, self._lost = 0, []
            try:
                converted = self._convert(schema, depth, "")
            except _TooLarge:
                continue
            if len(canonical(converted)) <= _MAX_CHARACTERS:
                return converted
        self._lost = [("cut", "", "")]
        return {}

    def _flatten(self, schema: Any, path: tuple[str, ...]) -> tuple[JSON, bool]:
        """One schema with its references followed and `allOf` merged, and whether one of them was a cycle."""
        self.keep_time()
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _TooLarge
        if not isinstance(schema, dict):
            return {}, False
        merged: JSON = {}
        path, is_cycle = schema.path if isinstance(schema, _Declared) else path, False
        schema = schema | {key: self._description.resolve(schema[key]) for key in _KEPT_ELSEWHERE if key in schema}
        parts = [(part, path) for part in schema.get("allOf", ())]
        if (reference := schema.get("$ref")) is not None:
            target = self._description.target_of(reference)
            if reference in path:
                return {"type": target.get("type"), "nullable": schema.get("nullable")}, True
            parts.insert(0, (target, (*path, reference)))
        for part, part_path in parts:
            flat, cycle = self._flatten(part, part_path)
            merged, is_cycle = _merge(merged, flat), is_cycle or cycle
        return _merge(merged, _own_keywords(schema, path)), is_cycle

    def _convert(self, source: Any, depth: int, place: str) -> JSON:
        schema, is_cycle = self._flatten(source, ())
        words, is_whole = self._words(schema.get("description") or schema.get("title"), 1000)
        result = _constraints(schema, words)
        self._lost += [("unchecked", keyword, place) for keyword in _unchecked(schema, result)]
        self._lost += [("words", "", place)] * (not is_whole)
        if depth > 0 and not is_cycle:
            result |= self._children(schema, depth - 1, place)
        elif is_cycle or not schema.keys().isdisjoint(("properties", *_NESTING)):
            self._lost.append(("cut", "", place))
        if "array" in _types(result):
            result.setdefault("items", {})
        return _nullable(result) if schema.get("nullable") is True or schema.get("x-nullable") is True else result

    def _children(self, schema: JSON, depth: int, place: str) -> JSON:
        result: JSON = {}
        if isinstance(schema.get("properties"), dict):
            converted = {name: self._convert(p, depth, f"{place}.{name}") for name, p in schema["properties"].items()}
            read_only = [name for name, part in converted.items() if part.pop("readOnly", False)]
            self._lost += [("read-only", "", f"{place}.{name}") for name in read_only]
            result["properties"] = {name: part for name, part in converted.items() if name not in read_only}
            if required := [name for name in _strings(schema.get("required")) if name not in read_only]:
                result["required"] = required
        others = schema.get("additionalProperties")
        if isinstance(others, dict | bool) and "patternProperties" not in schema:
            result["additionalProperties"] = (
                others if isinstance(others, bool) else self._convert(others, depth, f"{place}.*")
            )
        items = schema.get("prefixItems", schema.get("items"))
        if items is not None:
            # Tuples break some hosts.
            items = {"anyOf": items} if isinstance(items, list) else items
            result["items"] = self._convert(items, depth, f"{place}[]")
        # oneOf becomes anyOf: without its discriminator, or once cut, two alternatives may both match.
        if alternatives := schema.get("oneOf") or schema.get("anyOf"):
            result["anyOf"] = [self._convert(alternative, depth, place) for alternative in alternatives]
        return result


def _unchecked(schema: JSON, result: JSON) -> list[str]:
    """The keywords that limit a value and that the tool's schema does not keep in full."""
    keywords = [keyword for keyword in _UNCHECKED if keyword in schema] + list(schema.get(_OVERRIDDEN, ()))
    keywords += ["pattern"] * ("pattern" in schema and "pattern" not in result)
    keywords += ["required"] * bool(_strings(schema.get("required")) and "properties" not in schema)
    keywords += ["items"] * isinstance(schema.get("items"), list)
    return keywords + ["type"] * bool(schema.get("type") and "type" not in result)


def as_meant(value: Any) -> Any:
    """Where only a number or a boolean makes sense, `"1"`, `1.0` and `"true"` can mean only one thing."""
    if isinstance(value, str) and re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?", value.strip().lower()):
        value = json.loads(value.strip().lower())
    return normalized(value) if isinstance(value, float) else value


def _own_keywords(schema: JSON, path: tuple[str, ...]) -> JSON:
    def declared(part: Any) -> Any:
        if isinstance(part, list):
            return [declared(item) for item in part]
        return _Declared(part, path) if isinstance(part, dict) and not isinstance(part, _Declared) else part

    own = {
        key: declared(value) if key in _NESTING else as_meant(value) if key in _NOT_TEXT else value
        for key, value in schema.items()
        if key not in ("$ref", "allOf")
    }
    if isinstance(own.get("properties"), dict):
        own["properties"] = {name: declared(part) for name, part in own["properties"].items()}
    return own


def _strings(value: Any) -> list[str]:
    return list(dict.fromkeys(item for item in value if isinstance(item, str))) if isinstance(value, list) else []


def _types(schema: JSON) -> list[str]:
    declared = schema.get("type")
    return [name for name in _strings(declared if isinstance(declared, list) else [declared]) if name in _TYPES]


def _merge(first: JSON, second: JSON) -> JSON:
    merged = first | second
    if not first:
        return merged
    if clashes := [key for key in _LIMITING if key in first and key in second and first[key] != second[key]]:
        merged[_OVERRIDDEN] = clashes
    if isinstance(first.get("properties"), dict) and isinstance(second.get("properties"), dict):
        old, new = first["properties"], second["properties"]
        merged["properties"] = old | {
            name: {"allOf": [old[name], part]} if name in old else part for name, part in new.items()
        }
        merged.pop("additionalProperties", None)
    if "required" in first and "required" in second:
        merged["required"] = [*_strings(first["required"]), *_strings(second["required"])]
    return merged


def _constraints(schema: JSON, description: str) -> JSON:
    types = (
        _types(schema) or [kind for kind, key in (("object", "properties"), ("array", "items")) if key in schema][:1]
    )
    if schema.get("type") == "file":
        types, schema = ["string"], schema | {"format": "binary"}
    result: JSON = {"type": types[0] if len(types) == 1 else types} if types else {}
    if description:
        result["description"] = description
    result |= {key: schema[key] for key in _COUNTS if type(schema.get(key)) is int and schema[key] >= 0}
    result |= {key: True for key in ("uniqueItems", "readOnly") if schema.get(key) is True}
    result |= {"format": schema["format"]} if isinstance(schema.get("format"), str) else {}
    result |= {"format": "binary"} if schema.get("contentMediaType") == "application/octet-stream" else {}
    result |= {"default": schema["default"]} if schema.get("default") is not None else {}
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        # An unquoted 1 or true in YAML, where the type says that it is text.
        result["enum"] = [v if types != ["string"] or isinstance(v, str | None) else canonical(v) for v in values]
    return result | _bounds(schema) | _pattern(schema.get("pattern"))


def _bounds(schema: JSON) -> JSON:
    result = {}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if type(schema.get(bound)) in (int, float):
            result[exclusive if schema.get(exclusive) is True else bound] = schema[bound]
        if type(schema.get(exclusive)) in (int, float):
            result[exclusive] = schema[exclusive]
    return result


def _pattern(pattern: Any) -> JSON:
    """One that we cannot run in linear time is left to the service."""
    try:
        return {"pattern": pattern} if isinstance(pattern, str) and compile_pattern(pattern) else {}
    except re2.error:
        return {}


def _nullable(schema: JSON) -> JSON:
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*_types(schema), "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if "anyOf" in schema:
        schema["anyOf"].append({"type": "null"})
    return schema

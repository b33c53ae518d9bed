"""JSON Schema with bounded cost: no reference leaves the schema, patterns run in linear time, steps are counted."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, cached_property, lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
import re2
from jsonschema import Draft3Validator, Draft202012Validator, SchemaError, ValidationError, validators
from pydantic_core import to_json
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from foundation.problems import Invalid
from foundation.text.display import shorten
from foundation.text.jsontext import JSON, canonical, normalized

MAX_SCHEMA_CHARACTERS = 200_000
_MAX_STEPS = 50_000
_MAX_FAULTS = 5
# With only these, the cost is at most the schema's length times the value's. If both are short, a faster validator that
# counts no steps can accept the value.
_PLAIN_KEYWORDS = frozenset(
    (
        *("type", "properties", "required", "additionalProperties", "items", "enum", "minLength", "maxLength"),
        *("minimum", "maximum", "minItems", "maxItems", "title", "description", "default", "examples", "format"),
    )
)
_LONGEST_PLAIN = 4000

_steps_left: ContextVar[list[int]] = ContextVar("schema_steps_left")

Keyword = Callable[[Any, Any, Any, JSON], Iterator[ValidationError]]


class _OverBudget(Exception):
    pass


def _spend(steps: int) -> None:
    left = _steps_left.get()
    left[0] -= steps
    if left[0] < 0:
        raise _OverBudget


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 20
    return re2.compile(re2.sub(r"\\u([0-9a-fA-F]{4})", r"\\x{\1}", pattern), options)


def _matches(pattern: str, text: str) -> bool:
    regex = compile_pattern(pattern)
    _spend(1 + len(text) * regex.programsize // 2000)
    return regex.search(text) is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: JSON) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError("")


def _pattern_properties(validator: Any, patterns: JSON, instance: Any, schema: JSON) -> Iterator[ValidationError]:
    for name, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, subschema in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(value, subschema, path=name, schema_path=pattern)


def _additional_properties(validator: Any, allowed: Any, instance: Any, schema: JSON) -> Iterator[ValidationError]:
    for name, value in instance.items() if isinstance(instance, dict) else ():
        if name in schema.get("properties", {}) or any(_matches(p, name) for p in schema.get("patternProperties", {})):
            continue
        if allowed is False:
            yield ValidationError("", path=[name])
        else:
            yield from validator.descend(value, allowed, path=name)


def _unique_items(validator: Any, unique: bool, instance: Any, schema: JSON) -> Iterator[ValidationError]:
    if unique and isinstance(instance, list):
        spellings = [canonical(normalized(item)) for item in instance]
        _spend(sum(map(len, spellings)) // 20)
        if len(set(spellings)) < len(spellings):
            yield ValidationError("")


def _is_boolean(checker: Any, instance: Any) -> bool:
    """`unevaluated*` bypasses our counted keywords, but calls this for every subschema, so count here."""
    _spend(1)
    return isinstance(instance, bool)


def _counted(keyword: Keyword) -> Keyword:
    def counted(validator: Any, value: Any, instance: Any, schema: JSON) -> Iterator[ValidationError]:
        _spend(1 + sum(len(part) for part in (value, instance) if isinstance(part, dict | list)) // 10)
        for error in keyword(validator, value, instance, schema) or ():
            _spend(1 + len(error.message) // 500)
            yield error

    return counted


@cache
def _bounded(dialect: Any) -> Any:
    linear = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    keywords = {name: _counted(check) for name, check in (dialect.VALIDATORS | linear).items()}
    return validators.extend(dialect, keywords, type_checker=dialect.TYPE_CHECKER.redefine("boolean", _is_boolean))


@cache
def _meta_validator(dialect: Any) -> Any:
    return jsonschema_rs.validator_for(dialect.META_SCHEMA, validate_formats=False)


def _dialect(schema: JSON) -> tuple[Any, Specification[Any]]:
    dialect: Any = validators.validator_for(schema, default=Draft202012Validator)
    return dialect, specification_with(dialect.ID_OF(dialect.META_SCHEMA))


def _subschemas(schema: Any, specification: Specification[Any]) -> Iterator[JSON]:
    if isinstance(schema, dict):
        yield schema
        for child in specification.subresources_of(schema):
            yield from _subschemas(child, specification)


def subschemas(schema: JSON) -> Iterator[JSON]:
    return _subschemas(schema, _dialect(schema)[1])


def check_schema(schema: JSON, *, parts: bool = True) -> None:
    """Raise Invalid, with places inside the schema, unless it can be validated against safely.

    Without `parts`, only its size and shape are checked, and its patterns and references are not.
    """
    if len(canonical(schema)) > MAX_SCHEMA_CHARACTERS:
        raise Invalid.at(message=f"a schema can have {MAX_SCHEMA_CHARACTERS:,} characters at most")
    if not isinstance(schema.get("$schema", ""), str):
        raise Invalid.at("$schema", message="it must be a URI")
    dialect, specification = _dialect(schema)
    if dialect is Draft3Validator:
        raise Invalid.at("$schema", message="draft 3 is not supported")
    try:
        # The first is a hundred times faster, and the second says where the mistake is.
        if not _meta_validator(dialect).is_valid(schema):
            dialect.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise Invalid.at(*error.absolute_path, message=shorten(error.message, 200)) from None
    if parts:
        _check_parts(schema, specification)


def may_mark_headers(schema: JSON) -> bool:
    return '"x-mcp-header"' in canonical(schema)


def check_header_marks(schema: JSON) -> None:
    """Hosts drop a tool that has `x-mcp-header` where the protocol does not allow it."""
    if may_mark_headers(schema):
        # The SDK is slow to load, and few schemas need it.
        from mcp.shared.inbound import find_invalid_x_mcp_header

        if fault := find_invalid_x_mcp_header(schema):
            raise Invalid.at(message=fault)


def _check_parts(schema: JSON, specification: Specification[Any]) -> None:
    parts = list(_subschemas(schema, specification))
    if any("patternProperties" in p for p in parts) and any("unevaluatedProperties" in p for p in parts):
        raise Invalid.at(message="patternProperties and unevaluatedProperties cannot be used in one schema")
    resolver = Registry().resolver_with_root(specification.create_resource(schema))
    known = {id(part) for part in parts}
    for part in parts:
        if "$id" in part and part is not schema:
            raise Invalid.at(message="$id can stand only at the top of a schema")
        for pattern in (*([part["pattern"]] if "pattern" in part else []), *part.get("patternProperties", {})):
            _check_pattern(pattern)
        for reference in (part[name] for name in ("$ref", "$dynamicRef") if name in part):
            _check_reference(reference, resolver, known)


def _check_pattern(pattern: str) -> None:
    try:
        compile_pattern(pattern)
    except re2.error:
        message = f"the pattern {pattern!r} is not valid RE2, which has no look-around and no back-references"
        raise Invalid.at(message=message) from None


def _check_reference(reference: str, resolver: Any, known: set[int]) -> None:
    try:
        found = resolver.lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):
        found = None
    if not isinstance(found, bool) and id(found) not in known:
        raise Invalid.at(message=f"the reference {reference!r} is not to a part of this schema; none is ever fetched")


class Validator:
    """For a schema that passed `check_schema`."""

    def __init__(self, schema: JSON) -> None:
        self._schema = schema
        is_plain = "$schema" not in schema and all(part.keys() <= _PLAIN_KEYWORDS for part in subschemas(schema))
        is_plain = is_plain and len(canonical(schema)) <= _LONGEST_PLAIN
        self._quick = jsonschema_rs.Draft202012Validator(schema, validate_formats=False) if is_plain else None

    @cached_property
    def _validator(self) -> Any:
        dialect, specification = _dialect(self._schema)
        schema = copy.deepcopy(self._schema)
        for part in _subschemas(schema, specification):
            # On meeting $schema, jsonschema would switch to its own unbounded validator.
            part.pop("$schema", None)
        return _bounded(dialect)(schema, registry=Registry())

    def faults(self, instance: Any) -> list[str]:
        """What to correct, in words for a model. They never quote a value, which might be sensitive."""
        with suppress(ValueError):
            if self._quick and len(to_json(instance)) <= _LONGEST_PLAIN and self._quick.is_valid(instance):
                return []
        token = _steps_left.set([_MAX_STEPS])
        try:
            errors = islice(self._validator.iter_errors(instance), _MAX_FAULTS)
            return list(dict.fromkeys(map(_describe, errors)))
        except (_OverBudget, RecursionError, OverflowError):
            return ["the arguments are too large or too complex to check against this tool's schema"]
        finally:
            _steps_left.reset(token)


def _describe(error: ValidationError) -> str:
    place = shorten(".".join(map(str, error.absolute_path)), 100)
    expected = shorten(canonical(error.validator_value), 300)
    match error.validator:
        case "required" | "dependentRequired":
            fault = error.message
        case "additionalProperties" if isinstance(error.schema, dict):
            fault = f"not a known name; use only {shorten(canonical(list(error.schema.get('properties', {}))), 300)}"
        case "type":
            fault = f"must be of type {expected}"
        case "enum":
            fault = f"must be one of {expected}"
        case None:
            fault = "is not allowed"
        case keyword:
            fault = f"must satisfy {keyword}: {expected}"
    return f"{place}: {fault}" if place else fault


def without_wording(schema: Any) -> Any:
    """Without the titles and descriptions of the schema, its properties and their items."""
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: without_wording(part) if key == "items" else part
        for key, part in schema.items()
        if key not in ("title", "description")
    }
    if isinstance(properties := kept.get("properties"), dict):
        kept["properties"] = {name: without_wording(part) for name, part in properties.items()}
    return kept

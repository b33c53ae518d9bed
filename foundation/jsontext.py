"""JSON in and out: a strict parser, and the one canonical form that is hashed and signed."""

import hashlib
import json
import math
from typing import Any

import pydantic_core

MAX_DEPTH = 64

JSON = dict[str, Any]

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def canonical(value: Any) -> str:
    """Sorted keys, no whitespace, ASCII only. Stored audit chains depend on this never changing."""
    return _canonical(value)


def digest(value: Any) -> str:
    return text_digest(canonical(value))


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def parse(data: bytes | str) -> Any:
    """Parse JSON from outside. Raises ValueError for anything that could not be stored and written out again."""
    value = pydantic_core.from_json(data, allow_inf_nan=False)
    _check(value, MAX_DEPTH)
    return value


def _check(value: Any, depth: int) -> None:
    """For what a parser made, which is of exactly these types."""
    kind = type(value)
    if kind is dict or kind is list:
        if depth == 0:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        for item in value.values() if kind is dict else value:
            if type(item) is not str:
                _check(item, depth - 1)
    elif kind is float and not math.isfinite(value):
        raise ValueError("a number is too large")


def normalized(value: Any) -> Any:
    """The same value with 2.0 written as 2. JSON has one number type, and hosts spell it either way."""
    if isinstance(value, dict):
        return {key: normalized(item) for key, item in value.items()}
    if isinstance(value, list):
        return [normalized(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value

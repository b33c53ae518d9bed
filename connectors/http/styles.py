"""OpenAPI's parameter styles: how a JSON value is spelled in a path, a query, a form or a header."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

_DELIMITERS = {"form": ",", "spaceDelimited": "%20", "pipeDelimited": "|", "tabDelimited": "%09"}


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def encode(value: Any) -> str:
    return quote(plain(value), safe="")


def parts(value: Any) -> list[Any]:
    """An array's items, an object's keys and values in turn, or the one value."""
    if isinstance(value, dict):
        return [part for pair in value.items() if pair[1] is not None for part in pair]
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def pairs(name: str, value: Any, style: str, explode: bool) -> list[tuple[str, str]]:
    """Encoded names and values, for a query or a form."""
    if value is None:
        return []
    if style == "json":
        return [(encode(name), encode(json.dumps(value, ensure_ascii=False, separators=(",", ":"))))]
    if style == "deepObject":
        return _nested(encode(name), value)
    if not explode:
        return [(encode(name), _DELIMITERS[style].join(map(encode, parts(value))))] if parts(value) else []
    if isinstance(value, dict):
        return [(encode(key), encode(item)) for key, item in value.items() if item is not None]
    return [(encode(name), encode(item)) for item in parts(value)]


def _nested(prefix: str, value: Any) -> list[tuple[str, str]]:
    if not isinstance(value, dict | list):
        return [] if value is None else [(prefix, encode(value))]
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for key, item in children for pair in _nested(f"{prefix}[{encode(key)}]", item)]


def joined(name: str, value: Any, style: str, explode: bool, escape: Callable[[Any], str]) -> str:
    """One piece of text, for a path segment or a header."""
    if style == "json":
        return escape(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    if explode and isinstance(value, dict):
        items = [f"{escape(key)}={escape(item)}" for key, item in value.items() if item is not None]
    else:
        items = [escape(part) for part in parts(value)]
    if style == "label":
        return "." + ("." if explode else ",").join(items)
    if style != "matrix":
        return ",".join(items)
    if not explode:
        return f";{escape(name)}={','.join(items)}"
    return "".join(f";{item}" if isinstance(value, dict) else f";{escape(name)}={item}" for item in items)

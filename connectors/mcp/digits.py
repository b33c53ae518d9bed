"""The SDK reads every fraction as a float. This finds the digits that it rounded away."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from connectors.base import parsed
from foundation.text.jsontext import JSON


def exactly(data: Any, content: list[JSON], answer: list[bytes]) -> Any:
    """A result's structured content, read again from the HTTP answer or else from its twin in the text."""
    if not _has_float(data):
        return data
    return next((reading for reading in _readings(content, answer) if _rounded(reading) == data), data)


def _readings(content: list[JSON], answer: list[bytes]) -> Iterator[Any]:
    body = b"".join(answer).decode(errors="replace")
    for text in (body, *(line[5:] for line in body.split("\n") if line.startswith("data:"))):
        if isinstance(message := parsed(text), dict) and isinstance(message.get("result"), dict):
            yield message["result"].get("structuredContent")
    for twin in (parsed(block.get("text", "")) for block in content):
        yield from (twin, {"result": twin})


def _has_float(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_float, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value

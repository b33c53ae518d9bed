"""Picking part of a response with JMESPath, at a bounded cost."""

import json
from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from foundation.net.outbound import MAX_RESPONSE_BYTES
from foundation.problems import Refused
from foundation.text import jsontext

_FUNCTIONS = (
    "contains",
    "ends_with",
    "keys",
    "length",
    "max_by",
    "min_by",
    "not_null",
    "sort_by",
    "starts_with",
    "values",
)
_MAX_STEPS = 500_000


def check_expression(source: str) -> str:
    try:
        nodes = list(_nodes(jmespath.compile(source).parsed))
    except (JMESPathError, RecursionError):
        raise ValueError("this is not a JMESPath expression") from None
    if any(node["type"] == "function_expression" and node["value"] not in _FUNCTIONS for node in nodes):
        raise ValueError(f"the functions that can be used are {', '.join(_FUNCTIONS)}")
    # Each of these can multiply the data by its width.
    copies = [node for node in nodes if node["type"].startswith("multi_select")]
    if len(copies) > 2 or any(len(node["children"]) > 30 for node in copies):
        raise ValueError("it can have two multi-selects at most, of up to 30 parts each")
    return source


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


class _Counted(TreeInterpreter):
    steps = 0

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        result = super().visit(node, *args, **kwargs)
        self.steps += 1 + (len(result) // 20 if isinstance(result, list | dict | str) else 0)
        if self.steps > _MAX_STEPS:
            raise OverflowError
        return result


def select(source: str, data: Any) -> tuple[str, Any]:
    """The selected value, as text and as data."""
    try:
        selected, size = _Counted().visit(jmespath.compile(source).parsed, data), 0
        # Parts can be shared, so the text can be far larger than the value. It is measured before it is made.
        for piece in json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).iterencode(selected):
            if (size := size + len(piece)) > MAX_RESPONSE_BYTES:
                raise OverflowError
    except (JMESPathError, OverflowError, TypeError, ValueError):
        raise Refused(
            "The service answered, but this tool's `select` does not fit the answer. Tell an admin."
        ) from None
    return jsontext.write(selected), selected

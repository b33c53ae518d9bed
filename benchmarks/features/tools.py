"""The Python tool that is measured."""

from typing import Any

from connectors.api import tool


@tool(kind="read")
def rows(count: int) -> dict[str, Any]:
    """As many rows as are asked for."""
    return {"rows": [{"id": n, "name": f"row {n}", "price": n / 8, "tags": ["a", "b"]} for n in range(count)]}

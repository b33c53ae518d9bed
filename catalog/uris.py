"""Resource URI templates."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote


@lru_cache(maxsize=1024)
def uri_template(source: str) -> Any:
    """Raises ValueError. The SDK is imported here because it is slow to load, and few commands need it."""
    from mcp.shared.uri_template import UriTemplate

    return UriTemplate.parse(source)


def fits(template: str, uri: str) -> bool:
    """A dot segment never fits: the server might resolve it to a resource that the template does not cover."""
    # URL parsers drop tabs, line breaks and trailing spaces, which can leave a dot segment behind.
    climbs = not {".", ".."}.isdisjoint(re.split(r"[/\\?#]", re.sub(r"[\x00- ]", "", unquote(uri))))
    return len(uri) <= 2000 and not climbs and uri_template(template).match(uri) is not None

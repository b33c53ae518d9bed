"""Resource URI templates."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

MAX_LENGTH = 2000


@lru_cache(maxsize=1024)
def uri_template(source: str) -> Any:
    """Raises ValueError. The SDK is imported here because it is slow to load, and few commands need it."""
    from mcp.shared.uri_template import UriTemplate

    return UriTemplate.parse(source)


def may_fit(uri: str) -> bool:
    """A dot segment fits no template: the server might resolve it to a resource that the template does not cover."""
    if len(uri) > MAX_LENGTH:
        return False
    # URL parsers drop tabs, line breaks and trailing spaces, which can leave a dot segment behind.
    return {".", ".."}.isdisjoint(re.split(r"[/\\?#]", re.sub(r"[\x00- ]", "", unquote(uri))))


@lru_cache(maxsize=4096)
def fits(template: str, uri: str) -> bool:
    return uri.startswith(template.partition("{")[0]) and uri_template(template).match(uri) is not None

"""Which redirect URIs a client may register."""

import re
from urllib.parse import urlsplit

from foundation.net.origin import LOOPBACK_HOSTS

# MCP allows only HTTPS and loopback. Some builds of Cursor register nothing but this one, and PKCE protects it.
_EXCEPTIONS = ("cursor://anysphere.cursor-mcp/oauth/callback",)
SCHEMES = ["https", "http", "cursor"]


def is_acceptable(uri: object) -> bool:
    if not isinstance(uri, str) or not re.fullmatch(r"[!-~]{1,500}", uri) or "#" in uri or "\\" in uri:
        return False
    try:
        url = urlsplit(uri)
        _ = url.port
    except ValueError:
        return False
    if not url.hostname or "@" in url.netloc:
        return False
    return url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK_HOSTS) or uri in _EXCEPTIONS


def stays_on_device(uri: str) -> bool:
    return uri in _EXCEPTIONS or urlsplit(uri).hostname in LOOPBACK_HOSTS

"""Settings that are URLs with a password in them. A parser's complaint would quote it, so none is let through."""

import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")

_IMPLICIT_TLS_PORT = 465
_STARTTLS_PORTS = (25, 587, 2525, 2587)


def read(name: str, parse: Callable[[str], T], example: str) -> T | None:
    if not (url := os.environ.get(name, "").strip()):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            parts = urlsplit(url)
            # An unescaped character ended the host early, so a part of the password would be taken for an address.
            if "@" in parts.path + parts.fragment + "".join(pair.partition("=")[0] for pair in parts.query.split("&")):
                raise ValueError
            return parse(url)
    except (ValueError, LookupError, ImproperlyConfigured, Warning):
        raise ImproperlyConfigured(
            f"{name} must be a URL such as {example}. In its password, write / as %2F, ? as %3F, # as %23, @ as %40, "
            "[ as %5B and ] as %5D."
        ) from None


def of_email(url: str) -> dict[str, Any]:
    """The library takes `smtps` to mean STARTTLS, which waits for a greeting from a server that wants TLS."""
    parts, config = urlsplit(url), dict(environ.Env.email_url_config(url))
    wants_tls_at_once = parts.scheme == "smtps" and parts.port not in _STARTTLS_PORTS
    if wants_tls_at_once or parts.port == _IMPLICIT_TLS_PORT:
        config |= {"EMAIL_USE_SSL": True, "EMAIL_USE_TLS": False, "EMAIL_PORT": parts.port or _IMPLICIT_TLS_PORT}
    return config


def of_redis(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("redis", "rediss", "unix") or parts.port == 0:
        raise ValueError
    return url

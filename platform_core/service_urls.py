"""Settings that are URLs with a password in them. A parser's complaint would quote it, so none is let through."""

import os
import warnings
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

T = TypeVar("T")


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


def of_redis(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("redis", "rediss", "unix") or parts.port == 0:
        raise ValueError
    return url

"""Where this installation is on the web."""

from functools import lru_cache
from urllib.parse import urlsplit

from django.conf import settings

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def absolute(path: str) -> str:
    return f"{settings.SIGNALBOX_URL}{path}"


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in LOOPBACK_HOSTS


def is_ours(origin: str) -> bool:
    """Whether `scheme://host[:port]` names this installation. On loopback, every local spelling does."""
    if origin == settings.SIGNALBOX_URL:
        return True
    try:
        theirs, ours = urlsplit(origin), urlsplit(settings.SIGNALBOX_URL)
        default_port = 443 if ours.scheme == "https" else 80
        same_port = (theirs.port or default_port) == (ours.port or default_port)
    except ValueError:
        return False
    if theirs.scheme != ours.scheme or "@" in theirs.netloc or theirs.path or theirs.query or theirs.fragment:
        return False
    if ours.hostname in LOOPBACK_HOSTS:
        return theirs.hostname in LOOPBACK_HOSTS
    return theirs.hostname == ours.hostname and same_port


def from_host(host: str) -> str | None:
    """Our origin as spelled by a Host header, or None if the header names some other site."""
    return _from_host(host, settings.SIGNALBOX_URL)


@lru_cache(maxsize=64)
def _from_host(host: str, public_url: str) -> str | None:
    origin = f"{urlsplit(public_url).scheme}://{host}"
    if not is_ours(origin):
        return None
    return origin if is_loopback(origin) else public_url

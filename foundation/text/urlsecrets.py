"""Credentials inside URLs. A URL is stored and shown with `***` in their place, and they are kept apart."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote_plus

from foundation.problems import Refused

HIDDEN = "***"
_URL = re.compile(r"(?P<origin>[a-zA-Z]+://[^/?]*|)(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&])([^&=]+)=([^&]+)")
_SECRET_NAME = re.compile(
    r"(?i)(^|api|access|app|auth|private|subscription)[-_]?key$|token|secret|passw|pwd|sig(nature)?$|credential"
    r"|auth(orization)?$|^code$|jwt|^pat$"
)
# These often name something plain, as in projectKey=OPS, so the value must look like a key too.
_AMBIGUOUS_NAME = re.compile(r"(?i)key$|^app_?id$")
_KEY_LIKE = re.compile(r"(?=.*\d).{16,}")
# Too short for a key, or a count such as max_tokens=100000.
_PLAIN_VALUE = re.compile(r".{0,5}|\d{6,7}")
# A JSON Web Token, or a long mix of capitals, small letters and digits. Names are not like that.
_RANDOM = re.compile(r"eyJ[\w-]+(\.[\w-]*){2,4}|(?=.*[A-Z])(?=.*[a-z])(?=.*\d)[\w%=:+-]{24,}")
_HEX = re.compile(r"[0-9a-f]{32,}")


def hide(url: str, known: Mapping[str, str], *, scope: str = "") -> tuple[str, dict[str, str]]:
    """The URL without its credentials, and those by label. One that is already hidden keeps its `known` value.

    A label starts with the origin, or for a path alone with `scope`. So a credential never follows a URL elsewhere.
    """
    found = {}

    def replace(label: str, value: str) -> str:
        if value != HIDDEN or label in known:
            found[label] = known[label] if value == HIDDEN else value
        return HIDDEN

    return _each_credential(url, scope, replace), found


def reveal(url: str, known: Mapping[str, str], *, scope: str = "") -> str:
    def replace(label: str, value: str) -> str:
        if value == HIDDEN and label not in known:
            raise Refused(f"A URL holds {HIDDEN} in place of its credential. An admin must enter the whole URL again.")
        return known.get(label, value)

    return _each_credential(url, scope, replace) if HIDDEN in url else url


def take_parameter(url: str, wanted: str = "") -> tuple[str, str, str] | None:
    """The URL without the `wanted` parameter, or else its first credential; and that one's name and value."""
    address, _, query = url.partition("?")
    for found in _PARAMETER.finditer(f"?{query}"):
        name, value = unquote_plus(found[1]), found[2]
        if value != HIDDEN and (name == wanted if wanted else _is_credential(name, value)):
            rest = "&".join(pair for pair in query.split("&") if pair != found[0])
            return f"{address}?{rest}" if rest else address, name, unquote_plus(value)
    return None


def _is_credential(name: str, value: str) -> bool:
    return value == HIDDEN or bool(
        (_SECRET_NAME.search(name) and not _PLAIN_VALUE.fullmatch(value))
        or (_AMBIGUOUS_NAME.search(name) and _KEY_LIKE.fullmatch(value))
        or (not name and _HEX.fullmatch(value))
        or _RANDOM.fullmatch(value)
    )


def _each_credential(url: str, scope: str, replace: Callable[[str, str], str]) -> str:
    parts = _URL.fullmatch(url)
    assert parts is not None
    scope, names = parts["origin"] or scope, []

    def parameter(found: re.Match[str]) -> str:
        names.append(name := found[1])
        label = f"{scope} {name} {names.count(name)}"
        return f"{name}={replace(label, found[2])}" if _is_credential(name, found[2]) else found[0]

    # A tool's own path names objects, whose ids often look random.
    segments = [
        replace(f"{scope} /{index}", segment) if parts["origin"] and _is_credential("", segment) else segment
        for index, segment in enumerate(parts["path"].split("/"))
    ]
    return parts["origin"] + "/".join(segments) + _PARAMETER.sub(parameter, parts["query"])

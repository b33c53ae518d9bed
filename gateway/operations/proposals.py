"""A write as its approvers read it: the exact request, and its values against those that the object has now."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonpointer import JsonPointerException, resolve_pointer

from catalog.compiled.versioning import IF_MATCH
from connectors.base import Described, Invocation
from foundation.problems import Refused
from foundation.text import jsontext
from foundation.text.diffs import diff_lines
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK
from gateway.operations.authorization import AuthorizedCall
from gateway.operations.versions import ObjectState

_LONGEST_REQUEST = 20_000
_MOST_LINES = 2000
_ABSENT: Any = object()


def proposal(authorized: AuthorizedCall, arguments: JSON, state: ObjectState | None) -> JSON:
    """Under `request`, a text. Under `differences`, each place with its lines. Both are masked."""
    tool, version = authorized.tool, state.shown_version if state else None
    own = tool.masked(tool.with_fixed(arguments, authorized.actor))
    try:
        described = tool.connector.describe(tool.with_version(own, version), version)
    except Refused:
        described = Described("It cannot be shown with its sensitive arguments masked.", None)
    text = described.text
    if tool.send_version_as == IF_MATCH and version is not None:
        header = Invocation(authorized.actor, {}, "", version=version, if_match=True).headers[IF_MATCH]
        first, *rest = text.split("\n", 1)
        text = "\n".join([first, f"{IF_MATCH}: {header}", *rest])
    if len(text) > _LONGEST_REQUEST:
        cut = len(text) - _LONGEST_REQUEST
        text = f"{text[:_LONGEST_REQUEST]}\n[{cut:,} more characters. The arguments are shown whole.]"
    return {"request": text, "differences": differences(state.document if state else None, described, own)}


def differences(current: Any, described: Described, arguments: JSON) -> list[JSON]:
    """A read may give the object in the body's shape, or flat under the arguments' names."""
    if "json-patch" in described.media_type and isinstance(described.body, list):
        pairs = list(_patched(current, described.body))
    else:
        pairs = list(_shared(current, described.body, by_name="strategic-merge" in described.media_type))
    if "merge-patch" in described.media_type:
        pairs = [
            (place, old, _ABSENT if new is None else new) for place, old, new in pairs if (old, new) != (_ABSENT, None)
        ]
    places = {place.rpartition("/")[2] for place, _, _ in pairs}
    pairs += [
        pair
        for pair in _shared(current, arguments)
        if pair[0].split("/")[1] not in places and not _within(pair[0], pairs)
    ]
    compared = [new for _, _, new in pairs]
    pairs += [(f"/{name}", _ABSENT, new) for name, new in arguments.items() if new not in compared and _decoded(new)]
    found, room = [], _MOST_LINES
    for place, old, new in pairs:
        if old is _ABSENT or new is _ABSENT or not jsontext.same(old, new) or MASK in jsontext.canonical(new):
            found.append(difference := _difference(place, old, new, room))
            room -= len(difference["lines"])
    return found


def _within(place: str, pairs: list[tuple[str, Any, Any]]) -> bool:
    return any(f"{place}/".startswith(f"{other}/") or other.startswith(f"{place}/") for other, _, _ in pairs)


def _shared(current: Any, sent: Any, place: str = "", *, by_name: bool = False) -> Iterator[tuple[str, Any, Any]]:
    """At the top, a key that the object lacks is a parameter of the call, such as a commit message."""
    if isinstance(current, dict) and isinstance(sent, dict) and sent:
        for key, value in sent.items():
            if key in current or place:
                yield from _shared(current.get(key, _ABSENT), value, f"{place}/{key}", by_name=by_name)
    elif place and by_name and _are_named(current) and _are_named(sent):
        # Kubernetes merges such lists by name, and leaves the other items as they are.
        old, new = ({item["name"]: item for item in items} for items in (current, sent))
        yield from _shared(old, new, place, by_name=True)
    elif place:
        yield place, current, sent


def _are_named(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(i, dict) and isinstance(i.get("name"), str) for i in items)


def _patched(current: Any, operations: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    for operation in (one for one in operations if isinstance(one, dict) and one.get("op") in ("replace", "remove")):
        with suppress(JsonPointerException, TypeError):
            old = resolve_pointer(current, str(operation.get("path")))
            yield str(operation["path"]), old, operation.get("value") if operation["op"] == "replace" else _ABSENT


def _difference(place: str, old: Any, new: Any, room: int) -> JSON:
    is_base64 = bool(_decoded(new)) and (old in (_ABSENT, "", None) or bool(_decoded(old, at_least=4)))
    before, after = (
        _lines(_decoded(value, at_least=4) if is_base64 and value is not _ABSENT else value) for value in (old, new)
    )
    lines = diff_lines(before, after) or [("same", " Masked, so it cannot be compared.")]
    if len(lines) > max(room, 0):
        lines = [
            *lines[: max(room, 0)],
            ("gap", f"… and {len(lines) - max(room, 0):,} more lines, which are not shown"),
        ]
    return {"place": place.removeprefix("/"), "is_base64": is_base64, "lines": lines}


def _lines(value: Any) -> list[str]:
    if value is _ABSENT:
        return []
    is_text = isinstance(value, str) and ("\n" in value or len(value) > 80)
    return (value if is_text else jsontext.write(value, indent=2)).split("\n")


def _decoded(value: Any, at_least: int = 12) -> str:
    """The text that a Base64 value holds. A short word can be valid Base64 by chance, so that is left alone."""
    packed = "".join(value.split("\n")) if isinstance(value, str) else ""
    if len(packed) >= at_least or packed.endswith("="):
        with suppress(binascii.Error, ValueError):
            text = b64decode(packed, validate=True).decode()
            return text if re.search(r"[\x00-\x08]", text) is None else ""
    return ""

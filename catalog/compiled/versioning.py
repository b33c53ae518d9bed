"""How a write's `version` finds an object's version in what its read tool returns."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from jsonpointer import JsonPointer, JsonPointerException, resolve_pointer

from audit import keys
from connectors.base import Outcome, Reply
from connectors.http.selection import select
from foundation.problems import Refused
from foundation.text.credentials import mask_credentials
from foundation.text.jsontext import JSON, canonical, digest, in_one_spelling
from foundation.text.masking import Steps, mask_places

IF_MATCH = "If-Match"
_SAFE_VERSION = re.compile(r'(W/)?"[ !#-~]{1,200}"|[ !#-~]{1,200}')
_JOINED = "+"


def steps_in(place: str) -> list[str]:
    """The steps of a JSON Pointer, or of a bare name."""
    return list(JsonPointer(place).parts) if place.startswith("/") else [place]


class Version(NamedTuple):
    # What a request is bound to: the service's own version, or a digest of the part that must not change.
    bound: str | int
    # The service's own version, if it has one. This is what is sent.
    own: str | int | None
    # Stands for `bound` among the versions of other writes that share the read tool.
    part: str

    def matches(self, seen: str | int) -> bool:
        is_whole = _bare(seen) in {_bare(version) for version in (self.bound, self.own) if version is not None}
        return is_whole or self.part in str(seen).split(_JOINED)


def _bare(version: str | int) -> str:
    """A model may drop an ETag's quotes, and a proxy may have weakened it."""
    return str(version).removeprefix("W/").strip('"')


def as_one(versions: Collection[Version]) -> str:
    """One string that serves every write that takes its version from the same read."""
    distinct = {str(version.bound) for version in versions}
    return distinct.pop() if len(distinct) == 1 else _JOINED.join(sorted({version.part for version in versions}))


@dataclass(frozen=True)
class Versioning:
    pointer: str | None
    selection: str | None
    send_as: str | None
    # Places that are secret. A version that lies in one is shown only as a digest.
    secret_places: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, check: JSON, secret_places: Collection[Steps]) -> "Versioning":
        places = tuple(map(tuple, secret_places)) if check.get("pointer") else ()
        return cls(check.get("pointer"), check.get("select"), check.get("send_as"), places)

    def _version(self, reply: Reply, document: Any, digest_of: Callable[[str | None], str | None]) -> Version | None:
        own = self._at_pointer(document) if self.pointer else _usable(reply.etag)
        if own is None and (self.pointer or self.send_as):
            return None
        bound = own
        if self.selection or own is None:
            bound = digest_of(self.selection)
        elif self._is_secret(own, document):
            bound = _digest_of(own)
        return None if bound is None else Version(bound, own, digest([self.pointer, self.selection, bound])[:16])

    def _is_secret(self, version: str | int, document: Any) -> bool:
        if self.secret_places and self._at_pointer(mask_places(document, self.secret_places)) != version:
            return True
        return bool(mask_credentials(version) != version)

    @property
    def source(self) -> str:
        """Where the version should be, for an admin who has to find the mistake."""
        own = f"a value at {self.pointer}" if self.pointer else "an ETag" if self.send_as else ""
        return " and ".join(filter(None, (own, self.selection and f"a part {self.selection}"))) or "a whole reply"

    def _at_pointer(self, document: Any) -> str | int | None:
        try:
            return _usable(in_one_spelling(resolve_pointer(document, str(self.pointer))))
        except (JsonPointerException, TypeError):
            return None


def versions_in(reply: Reply, versionings: Collection[Versioning]) -> dict[Versioning, Version]:
    """The version that each of these finds. Each part of the reply is digested once."""
    if not versionings or reply.outcome != Outcome.SUCCEEDED:
        return {}
    document = reply.document
    digest_of = cache(lambda selection: _digest_of(_covered(reply, document, selection)))
    return {how: found for how in versionings if (found := how._version(reply, document, digest_of))}


def _covered(reply: Reply, document: Any, selection: str | None) -> Any:
    if reply.partial:
        return None
    if not selection:
        return reply.content if document is None else document
    try:
        return None if document is None else select(selection, document)[1]
    except Refused:
        return None


def _usable(version: Any) -> str | int | None:
    if type(version) is int:
        return version
    text = "" if isinstance(version, dict | list | bool | None) else str(version)
    return text if _SAFE_VERSION.fullmatch(text) else None


def _digest_of(covered: Any) -> str | None:
    """Keyed, or whoever sees it could test guesses at a short secret in the object."""
    return None if covered is None else keys.sealer().mac("version", canonical(in_one_spelling(covered)))

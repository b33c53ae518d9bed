"""The format of the chain. Nothing here needs a database."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from audit.actions import Action
from foundation.text.jsontext import JSON, canonical, digest, text_digest

FORMAT = 2
# Format 1 had no `target_hash`.
READABLE_FORMATS = (1, 2)
GENESIS = "0" * 64
# An event's hash covers these. `data` is covered through `data_hash`, so the chain can outlive its payloads.
HEADER = (
    *("tenant", "seq", "at", "action", "actor", "client", "subject", "target", "operation", "outcome"),
    *("data_hash", "prev"),
)
# If an event has a `target_hash`, that stands for its target, which a purge can then erase too.
_ERASABLE_HEADER = tuple("target_hash" if name == "target" else name for name in HEADER)
FIELDS = frozenset((*HEADER, "data", "hash"))
SYSTEM = "signalbox"
NO_DATA = "null"
# The type of an export's last line, in place of a checkpoint, if the stored chain did not hold.
BROKEN = "broken"
_NO_LABELS = {"actor": SYSTEM} | dict.fromkeys(("client", "subject", "target", "operation", "outcome"), "")


def draft(tenant: str, action: str, data: JSON, **labels: str) -> JSON:
    """An event that has no place in the chain yet. Its data is in canonical form."""
    # The salt keeps `data_hash` from confirming a guess at the data.
    text = canonical(data | {"salt": secrets.token_hex(8)})
    return {
        "tenant": tenant,
        "action": str(action),
        **_NO_LABELS,
        **labels,
        "data": text,
        "data_hash": text_digest(text),
        **({"target_hash": _target_hash(labels["target"], text)} if labels.get("target") else {}),
    }


def _target_hash(target: str, data: str) -> str:
    """The data's salt goes with the data, so after a purge this cannot confirm a guess."""
    return text_digest(canonical(target) + data)


def _header(event: Mapping[str, Any]) -> JSON:
    return {name: event[name] for name in (_ERASABLE_HEADER if "target_hash" in event else HEADER)}


def is_event(record: Mapping[str, Any]) -> bool:
    return record.keys() - {"target_hash"} == FIELDS


def event_hash(event: Mapping[str, Any]) -> str:
    return digest(_header(event))


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class Link(NamedTuple):
    """An event with its header and data in canonical form, so that each is written out only once."""

    event: Mapping[str, Any]
    header: str
    data: str

    @classmethod
    def of(cls, event: Mapping[str, Any], data: str | None = None) -> "Link":
        return cls(event, canonical(_header(event)), data or canonical(event["data"]))

    @property
    def line(self) -> str:
        """The whole event in canonical form. A quote inside a value is escaped, so only a key can match."""
        hashed = self.header.replace(',"operation":', f',"hash":{canonical(self.event["hash"])},"operation":', 1)
        if "target_hash" in self.event:
            hashed = hashed.replace(',"target_hash":', f',"target":{canonical(self.event["target"])},"target_hash":', 1)
        return hashed.replace(',"data_hash":', f',"data":{self.data},"data_hash":', 1)

    @property
    def flaw(self) -> str | None:
        """What is wrong with this event, taken by itself."""
        if text_digest(self.header) != self.event["hash"]:
            return "its fields do not match its hash"
        if self.data != NO_DATA and text_digest(self.data) != self.event["data_hash"]:
            return "its data does not match its hash"
        if "target_hash" in self.event and not self._has_its_target:
            return "its target does not match its hash"
        return None

    @property
    def _has_its_target(self) -> bool:
        target = self.event["target"]
        return bool(
            target == "" if self.data == NO_DATA else _target_hash(target, self.data) == self.event["target_hash"]
        )


@dataclass
class Walk:
    """Follows a chain from its first event. It holds only JSON values, so it can be put aside and taken up again."""

    seq: int = 0
    hash: str = GENESIS
    # The last event seen without its data, and the last one that a purge accounts for.
    last_blank: int = 0
    purged: int = 0
    # The hashes that earlier signatures vouch for, by event number.
    expected: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def holding(cls, places: Iterable[tuple[int, str]]) -> "Walk":
        walk = cls()
        for seq, hashed in places:
            walk.expected.setdefault(str(seq), []).append(hashed)
        return walk

    def step(self, link: Link) -> str | None:
        """Take the next event, or say why it cannot be the next."""
        event = link.event
        if problem := link.flaw:
            return f"event {self.seq + 1} was altered: {problem}"
        if event["seq"] != self.seq + 1:
            return f"event {self.seq + 1} should be next, but this is event {event['seq']}"
        if event["prev"] != self.hash:
            return f"event {event['seq']} does not follow from the event before it"
        if event["action"] == Action.AUDIT_TAMPERED:
            return f"the log was changed in the database before event {event['seq']}, which records that"
        if self.expected and any(signed != event["hash"] for signed in self.expected.pop(str(self.seq + 1), ())):
            return f"event {event['seq']} is not the one signed earlier, so the history was rewritten"
        self.seq, self.hash = event["seq"], event["hash"]
        if link.data == NO_DATA:
            self.last_blank = self.seq
        if event["action"] == Action.AUDIT_PURGED and (last := str(event["subject"])).isdecimal() and len(last) < 20:
            self.purged = max(self.purged, min(int(last), self.seq - 1))
        return None

    @property
    def has_unexplained_blank(self) -> bool:
        return self.last_blank > self.purged

    def end(self) -> str | None:
        """Why the chain cannot end here, if it cannot."""
        if self.has_unexplained_blank:
            return f"the data of event {self.last_blank} was removed, and no purge accounts for it"
        if self.expected:
            return f"the log ends at event {self.seq}, but event {min(map(int, self.expected))} was signed earlier"
        return None

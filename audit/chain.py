"""The format of the chain. Nothing here needs a database."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from foundation.jsontext import digest

FORMAT = 1
GENESIS = "0" * 64

# An event's hash covers these. `data` is covered through `data_hash`, so the chain can outlive its payloads.
HEADER = (
    "tenant",
    "seq",
    "at",
    "action",
    "actor",
    "client",
    "subject",
    "target",
    "operation",
    "outcome",
    "data_hash",
    "prev",
)


def event_hash(event: Mapping[str, Any]) -> str:
    return digest({name: event[name] for name in HEADER})


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def flaw(event: Mapping[str, Any]) -> str | None:
    """What is wrong with one event, taken by itself."""
    if event.keys() != {*HEADER, "data", "hash"}:
        return "it does not have the fields of an event"
    if event_hash(event) != event["hash"]:
        return "its fields do not match its hash"
    if digest(event["data"]) != event["data_hash"]:
        return "its data does not match its hash"
    return None


class Walk:
    """Follows a chain from its first event."""

    def __init__(self) -> None:
        self.seq = 0
        self.hash = GENESIS

    def step(self, event: Mapping[str, Any]) -> str | None:
        """Take the next event, or say why it cannot be the next."""
        if problem := flaw(event):
            return f"event {self.seq + 1} was altered: {problem}"
        if event["seq"] != self.seq + 1:
            return f"event {self.seq + 1} should be next, but this is event {event['seq']}"
        if event["prev"] != self.hash:
            return f"event {event['seq']} does not follow from the event before it"
        self.seq, self.hash = event["seq"], event["hash"]
        return None

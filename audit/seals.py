"""Seals distinguish a chain that Signalbox wrote from one that was forged with a database login.

Anyone can compute an event's hash. A seal is an HMAC of that hash, so it vouches for the event and all before it.
The head has a seal of another kind, which each append overwrites. So the chain cannot be cut back to an earlier event
either: that event was once the head, but the seal that said so is gone.
"""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from audit import chain
from audit.actions import Action
from foundation.text.jsontext import JSON


class End(NamedTuple):
    """What a head row says about the end of its chain."""

    seq: int = 0
    hash: str = chain.GENESIS
    seal: str = ""


@dataclass(frozen=True)
class Sealer:
    key: bytes = field(repr=False)

    def mac(self, purpose: str, text: str) -> str:
        return hmac.digest(self.key, f"{purpose}:{text}".encode(), "sha256")[:16].hex()

    def derived(self, purpose: str) -> bytes:
        """A key for another use."""
        return hmac.digest(self.key, f"key:{purpose}".encode(), "sha256")

    def of_event(self, hashed: str) -> str:
        return self.mac("event", hashed)

    def end(self, tenant: str, seq: int = 0, hashed: str = chain.GENESIS) -> End:
        return End(seq, hashed, self.mac("head", f"{tenant}:{seq}:{hashed}"))

    def vouches_for(self, tenant: str, end: End) -> bool:
        return hmac.compare_digest(self.end(tenant, end.seq, end.hash).seal.encode(), str(end.seal).encode())

    def extend(self, end: End, drafts: Sequence[JSON], at: str) -> tuple[list[JSON], End]:
        """One tenant's drafts as the sealed events that follow `end`, and the new end.

        If `end` has no valid seal, `audit.tampered` is recorded first, or the next seal would hide the forgery.
        """
        tenant, events = drafts[0]["tenant"], []
        seq, hashed = end.seq, end.hash
        if not self.vouches_for(tenant, end):
            drafts = [chain.draft(tenant, Action.AUDIT_TAMPERED, {}, outcome="failed"), *drafts]
        for draft in drafts:
            seq += 1
            event = draft | {"seq": seq, "at": at, "prev": hashed}
            hashed = chain.event_hash(event)
            events.append(event | {"hash": hashed, "seal": self.of_event(hashed)})
        return events, self.end(tenant, seq, hashed)

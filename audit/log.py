"""Writing to the audit log of the tenant in scope."""

import secrets
from collections.abc import Awaitable
from dataclasses import dataclass, field
from functools import partial

from audit import appending
from foundation import sql
from foundation.batching import Batcher
from foundation.jsontext import JSON, canonical, text_digest
from foundation.scope import current_tenant
from foundation.text import shorten, visible

SYSTEM = "signalbox"


@dataclass(slots=True)
class Entry:
    """What happened. Callers mask secrets before they get here."""

    action: str
    actor: str
    client: str = ""
    subject: str = ""
    target: str = ""
    operation: str = ""
    outcome: str = ""
    data: JSON = field(default_factory=dict)


def record(*entries: Entry) -> None:
    """Append inside the caller's transaction, so that an action and its event commit together or not at all."""
    appending.append(list(map(_draft, entries)))


async def record_async(entry: Entry) -> None:
    """Append in a transaction shared with concurrent requests, and return once it has committed."""
    if later := await _where_free.submit(_draft(entry)):
        await later


async def record_with(change: sql.Change, entry: Entry) -> bool:
    """As `record_async`, with a change to the entry's operation. If that does not take, nothing is recorded."""
    return await _with_changes.submit((_draft(entry), change), (current_tenant(), change.shape))


def _draft(entry: Entry) -> JSON:
    """An event that has no place in the chain yet."""
    # The salt keeps `data_hash` from confirming a guess at the data.
    data = canonical(entry.data | {"salt": secrets.token_hex(8)})
    return {
        "tenant": current_tenant(),
        "action": entry.action,
        "actor": _label(entry.actor),
        "client": _label(entry.client),
        "subject": _label(entry.subject),
        "target": _label(entry.target),
        "operation": entry.operation,
        "outcome": entry.outcome,
        "data": data,
        "data_hash": text_digest(data),
    }


def _label(text: str) -> str:
    return shorten(visible(text), 500)


async def _append_or_queue(drafts: list[JSON]) -> list[Awaitable[bool] | None]:
    """A tenant whose head is held waits in a lane of its own. It is put there even if its caller has gone."""
    done = await appending.append_together(drafts, wait=False)
    return [None if is_in else _in_turn.submit(d, d["tenant"]) for d, is_in in zip(drafts, done, strict=True)]


_where_free = Batcher(_append_or_queue)
_in_turn: Batcher[JSON, bool] = Batcher(partial(appending.append_together, wait=True))
_with_changes = Batcher(appending.append_with_changes)

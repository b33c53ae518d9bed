"""Writing to the audit log of the tenant in scope."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from django.db import transaction
from django.utils import timezone

from audit import chain
from audit.models import Event, Head
from foundation.batching import Batcher
from foundation.jsontext import JSON, digest
from foundation.scope import current_tenant, tenant_scope
from foundation.text import shorten, visible

SYSTEM = "signalbox"


@dataclass(frozen=True)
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
    with transaction.atomic():
        _append(entries)


async def record_async(entry: Entry) -> None:
    """Append in a transaction shared with concurrent requests, and return once it has committed."""
    await _group_commit(current_tenant()).submit(entry)


def _append(entries: Iterable[Entry]) -> None:
    tenant = current_tenant()
    head, _ = Head.objects.select_for_update().get_or_create(tenant=tenant)
    events = []
    for entry in entries:
        # The salt keeps `data_hash` from confirming a guess at the data.
        data = entry.data | {"salt": secrets.token_hex(8)}
        event = Event(
            tenant=tenant,
            seq=head.seq + 1,
            at=timezone.now(),
            action=entry.action,
            actor=_label(entry.actor),
            client=_label(entry.client),
            subject=_label(entry.subject),
            target=_label(entry.target),
            operation=entry.operation,
            outcome=entry.outcome,
            data=data,
            data_hash=digest(data),
            prev=head.hash,
        )
        event.hash = chain.event_hash(event.as_json())
        head.seq, head.hash = event.seq, event.hash
        events.append(event)
    Event.objects.bulk_create(events)
    head.save()


def _label(text: str) -> str:
    return shorten(visible(text), 500)


@cache
def _group_commit(tenant: str) -> Batcher[Entry, None]:
    """One for each tenant, so that waiting for one tenant's head delays no other."""

    def commit(batch: list[Entry]) -> list[None]:
        with tenant_scope(tenant):
            record(*batch)
        return [None] * len(batch)

    return Batcher(commit)

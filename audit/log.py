"""Writing to the audit log of the tenant in scope."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from audit import chain
from audit.models import Event, Head
from foundation import sql
from foundation.batching import Batcher
from foundation.jsontext import JSON, canonical, text_digest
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
    _record(list(map(_draft, entries)))


async def record_async(entry: Entry) -> None:
    """Append in a transaction shared with concurrent requests, and return once it has committed."""
    draft = _draft(entry)
    if not await _with_all_tenants.submit(draft):
        await _within_tenant(draft["tenant"]).submit(draft)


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


def _record(drafts: list[JSON]) -> list[None]:
    tenant = drafts[0]["tenant"]
    with transaction.atomic(savepoint=False):
        if not (heads := _lock_heads({tenant}, wait=True)):
            with tenant_scope(tenant):
                Head.objects.get_or_create(tenant=tenant)
            heads = _lock_heads({tenant}, wait=True)
        _append(drafts, heads)
    return [None] * len(drafts)


def _record_where_free(drafts: list[JSON]) -> list[bool]:
    """Those of any tenant whose head nobody holds, in one commit. The others must wait apart, and delay no one."""
    try:
        with transaction.atomic():
            heads = _lock_heads({draft["tenant"] for draft in drafts}, wait=False)
            if heads:
                _append([draft for draft in drafts if draft["tenant"] in heads], heads)
    except IntegrityError:
        heads = {}
    return [draft["tenant"] in heads for draft in drafts]


def _lock_heads(tenants: Collection[str], *, wait: bool) -> dict[str, tuple[int, str]]:
    # On SQLite the transaction already holds the only write lock.
    lock = "" if connection.vendor == "sqlite" else " FOR UPDATE" if wait else " FOR UPDATE SKIP LOCKED"
    with connection.cursor() as cursor:
        marks = ", ".join(["%s"] * len(tenants))
        cursor.execute(f"SELECT tenant, seq, hash FROM audit_head WHERE tenant IN ({marks}){lock}", list(tenants))
        return {tenant: (seq, hashed) for tenant, seq, hashed in cursor.fetchall()}


def _append(drafts: list[JSON], heads: dict[str, tuple[int, str]]) -> None:
    now, events = timezone.now(), []
    at = chain.timestamp(now)
    for draft in drafts:
        seq, previous = heads[draft["tenant"]]
        event: JSON = draft | {"seq": seq + 1, "at": at, "prev": previous}
        event |= {"hash": chain.event_hash(event), "at": now}
        heads[draft["tenant"]] = event["seq"], event["hash"]
        events.append(event)
    sql.insert_many(Event, events)
    sql.update_many(Head, [{"tenant": t, "seq": seq, "hash": end} for t, (seq, end) in heads.items()], where=["tenant"])


def _label(text: str) -> str:
    return shorten(visible(text), 500)


_with_all_tenants = Batcher(_record_where_free)


@cache
def _within_tenant(tenant: str) -> Batcher[JSON, None]:
    return Batcher(_record)

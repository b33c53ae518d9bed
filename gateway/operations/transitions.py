"""The states of an operation, and the only code that moves between them.

Each move is a conditional update on the status and lease that the mover last saw, so of two racing moves one loses.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import services as approvals
from audit import log
from connectors.base import Reply
from foundation.db import sql
from foundation.text.display import visible
from foundation.text.jsontext import JSON, inexact_place
from foundation.tracing import trace_id
from gateway.models import Operation, Status

LEASE = timedelta(seconds=15)
_TENANTS_REVISION = "(SELECT revision FROM tenants_tenant WHERE slug = stored.tenant_id)"

NEXT: dict[str, set[str]] = {
    Status.PENDING: {Status.RUNNING, Status.DENIED, Status.EXPIRED, Status.CANCELLED, Status.STALE},
    # Cancelled and expired are for a read, and for a write that has had no effect.
    Status.RUNNING: {*Status.values} - {Status.PENDING, Status.RUNNING, Status.DENIED},
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
}


class LeaseLost(Exception):
    """Someone else moved the operation, or took over its lease."""


def operations() -> QuerySet[Operation]:
    return Operation.objects.select_related("approval", "actor")


@contextmanager
def locked(operation_id: UUID) -> Iterator[Operation]:
    """A transaction in which nobody else changes this operation or its approval."""
    with transaction.atomic():
        # Two queries: PostgreSQL would not re-read the joined approval after waiting for the lock.
        Operation.objects.select_for_update().values("pk").get(pk=operation_id)
        yield operations().get(pk=operation_id)


def update(operation: Operation, **changes: Any) -> None:
    changes = _checked(operation, changes)
    if not Operation.objects.filter(pk=operation.pk, status=operation.status, lease=operation.lease).update(**changes):
        raise LeaseLost
    for name, value in changes.items():
        setattr(operation, name, value)


def finish(operation: Operation, status: str, detail: str, *, reply: Reply | None = None, by: str = "") -> None:
    was_waiting = operation.status == Status.PENDING
    with transaction.atomic():
        update(operation, **_ending(status, detail, reply))
        if was_waiting:
            approvals.close(operation.pk, status)
        log.record(_finished(operation, reply, by))


async def finish_leased(operation: Operation, status: str, reply: Reply) -> None:
    """As `finish`, for the holder of the lease, in a commit shared with other writes."""
    if not await _move(operation, _ending(status, reply.reason, reply), lambda ended: _finished(ended, reply, "")):
        raise LeaseLost


async def commit_intent(operation: Operation, *, revision: int, **changes: Any) -> bool:
    """False if the lease is lost, or if the tenant is no longer at the revision under which the call was authorized.

    An edit holds the audit head when it commits. So no write's `operation.started` comes after an edit that forbids it.
    """

    def entry(started: Operation) -> log.Entry:
        return _entry(started, "operation.started", "", {"attempt": started.attempts})

    changes |= {"due_at": timezone.now() + LEASE}
    return await _move(operation, changes, entry, (_TENANTS_REVISION, revision))


async def _move(
    operation: Operation,
    changes: JSON,
    entry: Callable[[Operation], log.Entry],
    condition: tuple[str, int] | None = None,
) -> bool:
    changes, moved = _checked(operation, changes), copy.copy(operation)
    vars(moved).update(changes)
    change = sql.Change.updating(operation, changes, status=operation.status, lease=operation.lease)
    if took := await log.record_async(entry(moved), change._replace(condition=condition) if condition else change):
        vars(operation).update(changes)
    return took


def _checked(operation: Operation, changes: JSON) -> JSON:
    status = changes.get("status", operation.status)
    if status != operation.status and status not in NEXT.get(operation.status, ()):
        raise RuntimeError(f"An operation cannot go from {operation.status} to {status}.")
    return changes | {"updated_at": timezone.now()}


def _ending(status: str, detail: str, reply: Reply | None) -> JSON:
    result = None
    if reply:
        # The text has the digits that storing the data would round.
        data = reply.data if inexact_place(reply.data) is None else None
        result = {"content": reply.content, "data": data, "version": reply.version}
    # Whoever reconciles an unknown outcome needs the arguments to read the object, and a repeat is recognised by them.
    erased = dict.fromkeys(("answers", "lease", "due_at", *["arguments"] * (status != Status.UNKNOWN)))
    outcome = {"status": status, "reported_error": status == Status.UNKNOWN and bool(reply and reply.reported_error)}
    return {**outcome, "detail": visible(detail), "result": result, "questions": {}, **erased}


def _finished(operation: Operation, reply: Reply | None, by: str) -> log.Entry:
    facts: JSON = ({"by": by} if by else {}) | ({"service_ok": reply.is_healthy} if reply else {})
    facts |= {"reported_error": operation.reported_error} if operation.status == Status.UNKNOWN else {}
    return _entry(operation, "operation.finished", "", facts)


def record(operation: Operation, action: str, *, actor: str = "", **data: Any) -> None:
    log.record(_entry(operation, action, actor, data))


def _entry(operation: Operation, action: str, actor: str, data: JSON) -> log.Entry:
    """An audit event that stands alone: it repeats who asked for what, under which rule."""
    return log.Entry(
        action,
        actor=actor or operation.actor.email,
        client="" if actor else operation.client_id,
        subject=operation.tool,
        target=operation.target,
        operation=str(operation.pk),
        outcome=operation.status,
        data={
            "tool_version": operation.tool_version,
            "arguments": operation.masked_arguments,
            "rule": operation.rule,
            "object_version": operation.object_version,
            "detail": operation.detail,
            "duration_ms": round((timezone.now() - operation.created_at).total_seconds() * 1000, 1),
            "trace_id": trace_id(operation.traceparent),
            **data,
        },
    )

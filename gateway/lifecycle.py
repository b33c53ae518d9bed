"""The states of an operation, and the only code that moves between them.

Each move is a conditional update on the status and lease that the mover last saw, so of two racing moves one loses.
"""

import copy
from collections.abc import Iterator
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
from foundation import sql
from foundation.jsontext import JSON
from foundation.text import visible
from foundation.tracing import trace_id
from gateway.models import Operation, Status

LEASE = timedelta(seconds=15)

NEXT: dict[str, set[str]] = {
    Status.PENDING: {Status.RUNNING, Status.DENIED, Status.EXPIRED, Status.CANCELLED, Status.STALE},
    # Cancelled and expired are for a task that has sent nothing: it is queued, it waits for an answer, or it is a read.
    Status.RUNNING: {Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN, Status.STALE, Status.CANCELLED, Status.EXPIRED},
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
}


class Overtaken(Exception):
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
        raise Overtaken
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
    changes, ended = _checked(operation, _ending(status, reply.reason, reply)), copy.copy(operation)
    vars(ended).update(changes)
    change = sql.Change.updating(operation, changes, status=operation.status, lease=operation.lease)
    if not await log.record_async(_finished(ended, reply, ""), change):
        raise Overtaken
    vars(operation).update(changes)


def _checked(operation: Operation, changes: JSON) -> JSON:
    status = changes.get("status", operation.status)
    if status != operation.status and status not in NEXT.get(operation.status, ()):
        raise RuntimeError(f"An operation cannot go from {operation.status} to {status}.")
    return changes | {"updated_at": timezone.now()}


def _ending(status: str, detail: str, reply: Reply | None) -> JSON:
    result = reply and {"content": reply.content, "data": reply.data}
    erased = dict.fromkeys(("arguments", "answers", "lease", "due_at"))
    return {"status": status, "detail": visible(detail), "result": result, "questions": {}, **erased}


def _finished(operation: Operation, reply: Reply | None, by: str) -> log.Entry:
    facts: JSON = ({"by": by} if by else {}) | ({"service_ok": reply.is_healthy} if reply else {})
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

"""The states of an operation, and the only code that moves between them.

Each move is a conditional update on the status and lease that the mover last saw, so of two racing moves one loses.
"""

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
    status = changes.get("status", operation.status)
    if status != operation.status and status not in NEXT.get(operation.status, ()):
        raise RuntimeError(f"An operation cannot go from {operation.status} to {status}.")
    changes["updated_at"] = timezone.now()
    if not Operation.objects.filter(pk=operation.pk, status=operation.status, lease=operation.lease).update(**changes):
        raise Overtaken
    for name, value in changes.items():
        setattr(operation, name, value)


def finish(operation: Operation, status: str, detail: str, *, reply: Reply | None = None, by: str = "") -> None:
    was_waiting = operation.status == Status.PENDING
    result = reply and {"content": reply.content, "data": reply.data}
    with transaction.atomic():
        update(
            operation,
            status=status,
            detail=visible(detail),
            result=result,
            questions={},
            **dict.fromkeys(("arguments", "answers", "lease", "due_at")),
        )
        if was_waiting:
            approvals.close(operation.pk, status)
        facts: JSON = ({"by": by} if by else {}) | ({"service_ok": reply.is_healthy} if reply else {})
        record(operation, "operation.finished", **facts)


def record(operation: Operation, action: str, *, actor: str = "", **data: Any) -> None:
    """An audit event that stands alone: it repeats who asked for what, under which rule."""
    log.record(
        log.Entry(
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
    )

"""What a worker does with an operation that has come due."""

from uuid import UUID, uuid4

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from approvals import services as approvals
from approvals.models import Approval
from gateway.models import Operation, Status
from gateway.operations import transitions
from gateway.operations.authorization import NoLongerValid, recheck

MAX_ATTEMPTS = 4


def due() -> QuerySet[Operation]:
    """Those whose time has come, and those that wait in a tenant where something was edited."""
    edited = Q(status=Status.PENDING, revision__lt=F("tenant__revision"))
    return Operation.objects.filter(Q(due_at__isnull=False), Q(due_at__lte=timezone.now()) | edited)


def claim(operation_id: UUID) -> Operation | None:
    """Lease the operation if it should run now. End it if it never can."""
    with transitions.locked(operation_id) as operation:
        if operation.status == Status.PENDING:
            ready = _spend_approval(operation)
        else:
            ready = operation.is_due and _may_go_on(operation)
        if not ready:
            return None
        transitions.update(
            operation,
            status=Status.RUNNING,
            lease=uuid4(),
            due_at=timezone.now() + transitions.LEASE,
            attempts=operation.attempts + 1,
            questions={},
        )
        return operation


def review(operation: Operation) -> None:
    """End a locked, waiting operation that has expired or gone stale."""
    try:
        revision = recheck(operation).actor.revision
    except NoLongerValid as invalid:
        transitions.finish(operation, invalid.status, invalid.detail)
    else:
        if revision != operation.revision:
            transitions.update(operation, revision=revision)


def _spend_approval(operation: Operation) -> bool:
    review(operation)
    approval = operation.approval
    if operation.status != Status.PENDING or approval is None or approval.status != Approval.Status.APPROVED:
        return False
    return approvals.spend(approval)


def _may_go_on(operation: Operation) -> bool:
    """For a running operation that nobody holds: it is queued, it was put off, or its worker died."""
    if operation.questions and not operation.lease:
        transitions.finish(operation, Status.EXPIRED, "Its question was not answered in time.")
    elif operation.sent_at and not _may_resend(operation):
        # With the lease still held, any detail is that of an earlier attempt.
        crash = "The process that sent it stopped before it recorded an answer."
        detail = crash if operation.lease else operation.detail or crash
        transitions.finish(operation, Status.UNKNOWN, detail)
    elif operation.attempts >= MAX_ATTEMPTS:
        transitions.finish(operation, Status.FAILED, operation.detail or f"It was interrupted {MAX_ATTEMPTS} times.")
    return operation.is_open


def _may_resend(operation: Operation) -> bool:
    try:
        return operation.attempts < MAX_ATTEMPTS and recheck(operation).tool.connector.may_resend
    except NoLongerValid:
        return False

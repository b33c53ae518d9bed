"""What people do to an operation: decide, confirm, answer, cancel, reconcile."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import quorum
from approvals import services as approvals
from approvals.models import Approval
from audit import log
from catalog.compiled.tools import MAX_REASON_LENGTH
from foundation.problems import Refused
from foundation.text.display import visible
from foundation.text.jsontext import JSON
from gateway.calls.questions import CONFIRMATION, usable_answers
from gateway.calls.results import who_reconciles
from gateway.models import Operation, Status
from gateway.operations import claims, evidence, transitions
from tenants.actors import Actor
from tenants.models import Member, Role


def visible_to(actor: Actor) -> QuerySet[Operation]:
    """Admins and auditors see all. Approvers see what is or was theirs to decide. Everyone sees their own."""
    operations = transitions.operations()
    if actor.has_role(Role.ADMIN, Role.AUDITOR):
        return operations
    mine = Q(actor_id=actor.user_id)
    if actor.has_role(Role.APPROVER):
        mine |= Q(approval__quorum__gt=0, approval__approvers__in=actor.groups)
    return operations.filter(mine)


def approvals_visible_to(actor: Actor) -> QuerySet[Approval]:
    approvals = Approval.objects.select_related("requester", "operation__actor").prefetch_related("decisions__user")
    return approvals if actor.has_role(Role.ADMIN, Role.AUDITOR) else approvals.filter(operation__in=visible_to(actor))


def inbox_of(actor: Actor) -> QuerySet[Operation]:
    """What this person could decide now, the soonest to expire first."""
    decidable = quorum.open_to(actor).values("pk")
    return (
        transitions.operations().filter(status=Status.PENDING, approval__in=decidable).order_by("approval__expires_at")
    )


def decide(
    operation_id: UUID, *, actor: Actor, approve: bool, comment: str, digest: str, signed_in_at: datetime | None = None
) -> None:
    """Call it outside any transaction: before an approval counts, the object is read again."""
    if approve:
        evidence.end_if_void(transitions.operations().get(pk=operation_id))
    with _acting(operation_id, actor, "decide") as operation:
        approval = _open_approval(operation)
        approvals.decide(
            approval, actor=actor, approve=approve, comment=comment, digest=digest, signed_in_at=signed_in_at
        )
        if not approve:
            because = f" Their comment: {comment.strip()}" if comment.strip() else ""
            transitions.finish(operation, Status.DENIED, f"{actor.email} denied it.{because}", by=actor.email)
        _queue_if_granted(operation, approval)


def confirm(operation_id: UUID, *, actor: Actor, reason: str, via: str) -> None:
    with _acting(operation_id, actor, "confirm") as operation:
        approval = _open_approval(operation)
        approvals.confirm(approval, actor=actor, reason=reason, via=via)
        _queue_if_granted(operation, approval)


def answer_confirmation(operation_id: UUID, *, actor: Actor, responses: JSON) -> None:
    """Take a host's answer to the confirmation form. Only the explicit field counts, either way.

    A form that comes back declined or empty leaves the request waiting, because some hosts do that unseen.
    """
    response = responses.get(CONFIRMATION)
    content = response.get("content") if isinstance(response, dict) and response.get("action") == "accept" else None
    if not isinstance(content, dict):
        return
    if content.get("confirm") is True:
        reason = content.get("reason")
        confirm(operation_id, actor=actor, reason=reason if isinstance(reason, str) else "", via="form")
    elif content.get("confirm") is False:
        cancel(operation_id, actor=actor)


def answer(operation_id: UUID, *, actor: Actor, responses: JSON) -> bool:
    """Take answers to a running tool's questions, and say whether any fitted. It goes on once all are in."""
    with _acting(operation_id, actor, "answer") as operation:
        _require_requester(operation, actor)
        answers = usable_answers(operation.questions, responses)
        if not answers or operation.is_due:
            return False
        remaining = {key: question for key, question in operation.questions.items() if key not in answers}
        transitions.update(
            operation,
            answers=(operation.answers or {}) | answers,
            questions=remaining,
            due_at=operation.due_at if remaining or operation.lease else timezone.now(),
        )
        transitions.record(operation, "operation.answered", questions=list(answers))
        return True


def can_cancel(operation: Operation) -> bool:
    """A write that may have been sent is past cancelling."""
    return operation.is_open and not (operation.is_write and operation.sent_at)


def cancel(operation_id: UUID, *, actor: Actor) -> None:
    with _acting(operation_id, actor, "cancel") as operation:
        _require_requester(operation, actor)
        if not can_cancel(operation):
            raise Refused(f"It is too late to cancel: the operation is {operation.status}.")
        transitions.finish(operation, Status.CANCELLED, "The requester cancelled it.", by=actor.email)


def withdraw_requests(user_id: int, client_id: str, *, by: str) -> None:
    """Cancel what a host asked for in this user's name, now that the host is revoked."""
    asked = Operation.objects.filter(actor_id=user_id, client_id=client_id, due_at__isnull=False)
    for operation_id in asked.values_list("pk", flat=True):
        with transitions.locked(operation_id) as operation:
            if can_cancel(operation):
                transitions.finish(operation, Status.CANCELLED, "The host that asked for it was revoked.", by=by)


def mark_unknown_after_restore(*, by: str) -> int:
    """After a restore, whatever was open in the backup may have run since. None of it may run again."""
    open_now = list(Operation.objects.filter(due_at__isnull=False).values_list("pk", flat=True))
    for operation_id in open_now:
        with transitions.locked(operation_id) as operation:
            if operation.status == Status.PENDING:
                approvals.close(operation.pk, Approval.Status.STALE)
                transitions.update(operation, status=Status.RUNNING)
            status = Status.UNKNOWN if operation.is_write else Status.FAILED
            transitions.finish(operation, status, "It was open in the backup that was restored.", by=by)
    return len(open_now)


def why_not_reconcile(operation: Operation, actor: Actor) -> str | None:
    if operation.status != Status.UNKNOWN:
        return "Only an unknown outcome can be reconciled."
    if not actor.has_role(Role.ADMIN, Role.APPROVER):
        return f"{who_reconciles(operation).capitalize()} must check the service and record the outcome."
    owned = Member.objects.filter(user_id=operation.actor_id, owner_id=actor.user_id)
    if (
        actor.user_id in (operation.actor_id, operation.approval and operation.approval.requester_owner_id)
        or owned.exists()
    ):
        return "You, or a service account of yours, asked for this. Another admin or approver must record its outcome."
    return None


def reconcile(operation_id: UUID, *, actor: Actor, happened: bool, reason: str) -> None:
    """Record what a person found out about an unknown outcome. Nothing is sent."""
    with _acting(operation_id, actor, "reconcile") as operation:
        if obstacle := why_not_reconcile(operation, actor):
            raise Refused(obstacle)
        if not 0 < len(reason.strip()) <= MAX_REASON_LENGTH:
            raise Refused(f"Say how you know, in up to {MAX_REASON_LENGTH:,} characters.")
        status = Status.SUCCEEDED if happened else Status.FAILED
        detail = visible(f"{actor.email} checked and recorded this outcome: {' '.join(reason.split())}")
        transitions.update(operation, status=status, detail=detail, result=None, arguments=None)
        transitions.record(operation, "operation.reconciled", actor=actor.email, reason=reason.strip())


@contextmanager
def _acting(operation_id: UUID, actor: Actor, attempt: str) -> Iterator[Operation]:
    """Lock the operation and bring it up to date. A refusal is audited and raised after the transaction commits."""
    refusal = None
    with transitions.locked(operation_id) as operation:
        if operation.status == Status.PENDING:
            claims.review(operation)
        try:
            yield operation
        except Refused as error:
            refusal = error
            data = {"attempt": attempt, "detail": str(error)}
            where = {"subject": operation.tool, "target": operation.target, "operation": str(operation.pk)}
            log.record(log.Entry("operation.action_refused", actor.email, outcome="refused", data=data, **where))
    if refusal:
        raise refusal


def _open_approval(operation: Operation) -> Approval:
    if operation.status != Status.PENDING or operation.approval is None:
        raise Refused(f"This request is no longer open: it is {operation.status}. {operation.detail}".strip())
    return operation.approval


def _require_requester(operation: Operation, actor: Actor) -> None:
    if operation.actor_id != actor.user_id:
        raise Refused("Only the requester can do that.")


def _queue_if_granted(operation: Operation, approval: Approval) -> None:
    if approval.status == Approval.Status.APPROVED:
        transitions.update(operation, due_at=timezone.now())

"""Every way in which an operation changes. Each function describes one change, and `store` commits it.

    (new) -> pending_approval -> running -> succeeded, accepted, failed, stale, expired, cancelled or unknown
    (new) -> running
    (new) -> denied, failed or stale
    pending_approval -> denied, expired, cancelled or stale
    unknown -> succeeded or failed, when a person reconciles it
    (new step of a plan) -> planned -> running or skipped

`due_at` is set for as long as an operation is waiting or running. It says when a worker must next look at it.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django.utils import timezone

from approvals.models import Approval
from audit.actions import Action
from connectors.base import Reply
from foundation.text.display import visible
from foundation.text.jsontext import JSON, digest
from gateway.models import Operation, Status
from gateway.operations.results import as_stored

LEASE = timedelta(seconds=15)
ANSWER_WITHIN = timedelta(hours=1)

_NEXT: dict[str, set[str]] = {
    Status.PENDING: {Status.RUNNING, Status.DENIED, Status.EXPIRED, Status.CANCELLED, Status.STALE},
    # Unknown is for a step that may have run since a backup was made.
    Status.PLANNED: {Status.RUNNING, Status.SKIPPED, Status.UNKNOWN},
    # Cancelled and expired are for a read, and for a write that has had no effect.
    Status.RUNNING: {*Status.values} - {Status.PENDING, Status.PLANNED, Status.RUNNING, Status.DENIED, Status.SKIPPED},
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
}


@dataclass(frozen=True, slots=True)
class Transition:
    changes: JSON
    # The audit event that commits with the changes. Without an actor, it is the requester's.
    action: Action | None = None
    data: JSON = field(default_factory=dict)
    actor: str = ""
    # If set, it commits only while the tenant is still at this revision.
    at_revision: int | None = None
    # If set, the approval was not spent, and ends with this status.
    approval_ends_as: str | None = None
    # For a plan: changes to each of its steps that is still planned.
    planned_steps: JSON | None = None
    # The event keeps a copy of the operation's result.
    keeps_result: bool = False

    def check(self, operation: Operation) -> None:
        status = self.changes.get("status", operation.status)
        if status != operation.status and status not in _NEXT.get(operation.status, ()):
            raise RuntimeError(f"An operation cannot go from {operation.status} to {status}.")


# First states. These change an operation that is not saved yet.


def begin_refused(operation: Operation, status: str, detail: str) -> None:
    operation.status, operation.detail, operation.arguments = status, visible(detail), None
    operation.object_parts = None


def begin_waiting(operation: Operation, approval: Approval) -> None:
    operation.status, operation.approval, operation.due_at = Status.PENDING, approval, approval.expires_at


def begin_queued(operation: Operation) -> None:
    """For a worker to run."""
    operation.status, operation.due_at = Status.RUNNING, timezone.now()


def begin_planned(step: Operation) -> None:
    step.status = Status.PLANNED


def begin_leased(operation: Operation) -> None:
    """For the process that took the call to run at once."""
    vars(operation).update(claim(operation).changes)


# While it waits for approval


def still_valid(approval: Approval, revision: int, obstacle: str) -> Transition:
    """While an operation waits, its `progress` says what stands in the way of its approval, if anything does."""
    is_granted = approval.status == Approval.Status.APPROVED
    return Transition(
        {"revision": revision, "progress": obstacle} | ({} if is_granted else {"due_at": approval.expires_at})
    )


def grant() -> Transition:
    return Transition({"due_at": timezone.now(), "progress": ""})


def void_after_restore() -> Transition:
    """It may have run after the backup was made, so it goes on as if it had started."""
    return Transition({"status": Status.RUNNING}, approval_ends_as=Approval.Status.STALE)


# While a plan runs. It holds no lease: each look at it is one transaction.


def watch_plan(seconds: float) -> Transition:
    """Whoever ends a step moves its plan on. If that process dies first, a worker does after this long."""
    return Transition({"status": Status.RUNNING, "due_at": timezone.now() + timedelta(seconds=seconds)})


def halt_plan(why: str) -> Transition:
    """While a plan is running, a detail means that none of its steps may be sent any more."""
    return Transition({"detail": visible(why)})


def start_step() -> Transition:
    return Transition({"status": Status.RUNNING, "due_at": timezone.now()})


def skip_step(why: str) -> Transition:
    return Transition({"status": Status.SKIPPED, "detail": visible(why), "arguments": None, "object_parts": None})


def rebind_step(version: str | int, *, after: int) -> Transition:
    return Transition({"version_now": version}, Action.OPERATION_REBOUND, {"version": version, "after_step": after})


def settle_plan(status: str, detail: str, *, by: str) -> Transition:
    """A person has reconciled the last of its unknown steps."""
    return Transition({"status": status, "detail": detail, "arguments": None}, Action.OPERATION_RECONCILED, actor=by)


# While it runs


def claim(operation: Operation) -> Transition:
    lease = {"lease": uuid4(), "due_at": timezone.now() + LEASE, "attempts": operation.attempts + 1}
    return Transition({"status": Status.RUNNING, "questions": {}, **lease})


def renew_lease(progress: str) -> Transition:
    return Transition({"due_at": timezone.now() + LEASE, "progress": progress})


def intend(operation: Operation, *, revision: int, is_external_write: bool, version: Any) -> Transition:
    """The last step before a call is made. From here on, an external write may have had its effect.

    An edit holds the audit head when it commits, so no `operation.started` comes after an edit that forbids it.
    """
    now = timezone.now()
    sent = {"sent_at": operation.sent_at or now, "sent_version": version} if is_external_write else {}
    data = {"attempt": operation.attempts} | (
        {"version_digest": version_digest(operation, version)} if sent and version is not None else {}
    )
    return Transition({"due_at": now + LEASE, **sent}, Action.OPERATION_STARTED, data, at_revision=revision)


def version_digest(operation: Operation, version: Any) -> str:
    """A version can be a masked field, so the log gets only this."""
    return digest([operation.mac_key, version])


def postpone(operation: Operation, why: str, until: datetime) -> Transition:
    """The attempt certainly had no effect. The intent is taken back, so that a crash while it waits leaves no doubt."""
    changes: JSON = {"detail": visible(why), "sent_at": None, "postponements": operation.postponements + 1}
    if approval := operation.covering_approval:
        due_at = min(until, approval.expires_at)
        changes |= {"lease": None, "due_at": due_at, "attempts": operation.attempts - 1}
    is_news = operation.sent_at or operation.detail != changes["detail"]
    return Transition(changes, Action.OPERATION_POSTPONED if is_news else None)


def resend_later(operation: Operation, why: str) -> Transition:
    """The outcome is not known, but the service honours the idempotency key."""
    due_at = timezone.now() + timedelta(seconds=2 ** (operation.attempts - 1) / 2)
    return Transition({"lease": None, "questions": {}, "due_at": due_at, "detail": visible(why)})


def follow_job(job: JSON, seconds: float, *, is_new: bool) -> Transition:
    """The service is working on it. It is never sent again, and a worker asks about it after this many seconds."""
    waiting = {
        "job": job,
        "lease": None,
        "attempts": 0,
        "detail": "",
        "due_at": timezone.now() + timedelta(seconds=seconds),
    }
    return Transition(waiting, Action.OPERATION_FOLLOWING if is_new else None)


def ask_during_call(open_questions: JSON, key: str, question: JSON) -> Transition:
    return Transition({"questions": open_questions | {key: question}}, Action.OPERATION_ASKED, {"questions": [key]})


def wait_for_answers(questions: JSON) -> Transition:
    """The tool stopped to ask, and is called again with the answers."""
    waiting = {"lease": None, "sent_at": None, "attempts": 0, "due_at": timezone.now() + ANSWER_WITHIN}
    return Transition({"questions": questions, **waiting}, Action.OPERATION_ASKED, {"questions": list(questions)})


def answer(operation: Operation, answers: JSON) -> Transition:
    remaining = {key: question for key, question in operation.questions.items() if key not in answers}
    changes = {
        "answers": (operation.answers or {}) | answers,
        "questions": remaining,
        "due_at": operation.due_at if remaining or operation.lease else timezone.now(),
    }
    return Transition(changes, Action.OPERATION_ANSWERED, {"questions": list(answers)})


# Endings


def finish(operation: Operation, status: str, detail: str, *, reply: Reply | None = None, by: str = "") -> Transition:
    changes: JSON = {"status": status, "detail": visible(detail), "questions": {}, "reported_error": False}
    changes |= dict.fromkeys(("result", "job", "answers", "lease", "due_at", "object_parts"))
    data: JSON = {"by": by} if by else {}
    if reply:
        changes["result"] = as_stored(reply)
        data |= {"service_ok": reply.is_healthy, **reply.mask_counts}
    if status == Status.UNKNOWN:
        # The arguments stay: whoever reconciles needs them to read the object, and a repeat is recognised by them.
        changes["reported_error"] = data["reported_error"] = bool(reply and reply.reported_error)
    else:
        changes["arguments"] = None
    was_waiting = operation.status == Status.PENDING
    skipping = skip_step("The plan had ended by this step's turn.").changes if operation.is_plan else None
    ends_as = status if was_waiting else None
    keeps = bool(reply and reply.is_evidence)
    return Transition(
        changes, Action.OPERATION_FINISHED, data, approval_ends_as=ends_as, planned_steps=skipping, keeps_result=keeps
    )


def note_late_reply(operation: Operation, reply: Reply) -> Transition:
    """The lease ran out first. The outcome stays as it is, but whoever reconciles it gets to see this reply."""
    keeps = operation.status == Status.UNKNOWN and not operation.result
    changes = {"result": {"content": reply.content, "data": None}} if keeps else {}
    data = {"reply": reply.outcome.value, "reason": reply.reason, **reply.mask_counts}
    return Transition(changes, Action.OPERATION_LATE_REPLY, data, keeps_result=keeps and reply.is_evidence)


def reconcile(*, happened: bool, reason: str, by: str) -> Transition:
    status = Status.SUCCEEDED if happened else Status.FAILED
    detail = visible(f"{by} checked and recorded this outcome: {' '.join(reason.split())}")
    changes = {"status": status, "detail": detail, "result": None, "arguments": None}
    return Transition(changes, Action.OPERATION_RECONCILED, {"reason": reason.strip()}, actor=by)

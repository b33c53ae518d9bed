"""People's decisions on a request: an approver's yes or no, and the requester's own confirmation."""

from datetime import datetime
from uuid import UUID

from approvals import quorum, requests
from approvals.models import Approval, Decision
from approvals.notifications import outbox
from approvals.subjects import Subject
from audit.actions import Action
from foundation.problems import Refused
from tenants.actors import Actor


def decide(
    subject: Subject,
    key: UUID,
    *,
    actor: Actor,
    approve: bool,
    comment: str,
    digest: str,
    signed_in_at: datetime | None = None,
) -> None:
    """Record a decision made in a signed-in browser. `digest` names what the page showed.

    Call it outside any transaction, because the subject may contact a service first.
    """
    if approve:
        subject.recheck(key)
    with subject.acting(key, actor, "decide") as approval:
        if problem := quorum.why_not_now(approval, actor):
            raise Refused(problem)
        if approve and quorum.needs_fresh_signin(approval, signed_in_at):
            raise Refused("This tenant asks you to confirm who you are before you approve.")
        if digest != approval.digest:
            raise Refused("The page you saw does not match this request. Read it again, then decide.")
        kind, comment = Decision.Kind.APPROVED if approve else Decision.Kind.DENIED, requests.clean_note(comment)
        _add(approval, actor, kind, comment)
        requests.record(approval, Action.APPROVAL_DECIDED, actor.email, {"comment": comment, "via": "web"}, kind)
        if not approve:
            subject.denied(approval, by=actor, comment=comment)
        elif approval.status == Approval.Status.APPROVED:
            subject.granted(approval)


def confirm(subject: Subject, key: UUID, *, actor: Actor, reason: str, via: str) -> None:
    """Record the requester's own confirmation or reason, from a host's form or from the web page."""
    with subject.acting(key, actor, "confirm") as approval:
        if actor.user_id != approval.requester_id:
            raise Refused("Only the requester can confirm.")
        if not (approval.is_open and approval.awaits_requester):
            raise Refused("There is nothing to confirm.")
        if approval.needs_reason:
            approval.reason = requests.clean_note(reason)
        if approval.needs_reason:
            raise Refused("The rule asks for a reason.")
        approval.awaits_requester = False
        _add(approval, actor, Decision.Kind.CONFIRMED, "")
        data = {"reason": approval.reason, "via": via}
        requests.record(approval, Action.OPERATION_CONFIRMED, actor.email, data, Decision.Kind.CONFIRMED)
        outbox.enqueue(approval)
        if approval.status == Approval.Status.APPROVED:
            subject.granted(approval)


def _add(approval: Approval, actor: Actor, kind: str, comment: str) -> None:
    Decision.objects.create(
        approval=approval, user_id=actor.user_id, kind=kind, comment=comment, digest=approval.digest
    )
    if kind == Decision.Kind.DENIED:
        approval.status = Approval.Status.DENIED
    elif quorum.is_met(approval):
        approval.status = Approval.Status.APPROVED
    approval.save()

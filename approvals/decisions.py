"""People's decisions on a request: an approver's yes or no, and the requester's own confirmation."""

from collections.abc import Collection
from contextlib import nullcontext
from datetime import datetime
from uuid import UUID

from approvals import quorum, requests, signing
from approvals.models import Approval, Decision
from approvals.notifications import announcements
from approvals.subjects import Subject
from audit.actions import Action
from foundation.problems import Refused
from foundation.text.jsontext import JSON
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
    strike: Collection[int] = (),
    signature: JSON | None = None,
) -> None:
    """Record a decision made in a signed-in browser. `digest` names what the page showed.

    `strike` has the numbers of a plan's steps to leave out. The same decision made twice is recorded once.
    A `signature` shows who is there, so it counts as a fresh sign-in.
    Call it outside any transaction, because the subject may contact a service first.
    """
    kind = Decision.Kind.APPROVED if approve else Decision.Kind.DENIED
    if _is_repeat(key, actor, kind, strike):
        return
    if approve:
        subject.recheck(key)
    try:
        with subject.preparing(key, actor) if approve else nullcontext():
            _decide(subject, key, actor, kind, comment, digest, signed_in_at, strike, signature if approve else None)
    except Refused:
        # The first tap of two may have committed while the second waited for the lock.
        if not _is_repeat(key, actor, kind, strike):
            raise


def _is_repeat(key: UUID, actor: Actor, kind: str, strike: Collection[int]) -> bool:
    same = Decision.objects.filter(approval=key, user_id=actor.user_id, kind=kind, is_superseded=False)
    struck = same.values_list("approval__struck", flat=True).first()
    return struck is not None and (kind == Decision.Kind.DENIED or set(strike) <= set(struck))


def _decide(
    subject: Subject,
    key: UUID,
    actor: Actor,
    kind: str,
    comment: str,
    digest: str,
    signed_in_at: datetime | None,
    strike: Collection[int],
    signature: JSON | None,
) -> None:
    approve = kind == Decision.Kind.APPROVED
    with subject.acting(key, actor, "decide") as approval:
        if problem := quorum.why_not_now(approval, actor):
            raise Refused(problem)
        if approve and not signature and quorum.needs_fresh_signin(approval.tenant, signed_in_at):
            raise Refused("This tenant asks you to confirm who you are before you approve.")
        if digest != approval.digest:
            raise Refused("The page you saw does not match this request. Read it again, then decide.")
        if approve:
            signing.check(approval, actor, kind, approval.digest_without(strike), signature)
        comment = requests.clean_note(comment)
        data: JSON = {"comment": comment, "via": "web"} | ({"signature": signature} if signature else {})
        strikes = approve and not set(strike) <= set(approval.struck)
        if strikes:
            data["struck"] = _strike_out(approval, strike)
        _add(approval, actor, kind, comment, signature)
        requests.record_decision(subject, approval, Action.APPROVAL_DECIDED, actor, data, kind)
        if strikes and approval.is_open:
            announcements.steps_struck(approval)
        if not approve:
            subject.denied(approval, by=actor, comment=comment)


def _strike_out(approval: Approval, numbers: Collection[int]) -> list[int]:
    """What is left is another plan, which might be unsafe without those steps. So earlier approvals no longer count."""
    steps = set(range(1, len(approval.request.get("steps", ())) + 1))
    struck = {*approval.struck, *numbers}
    if not struck <= steps:
        raise Refused("This request has no such step.")
    if struck == steps:
        raise Refused("That would leave no step. To refuse them all, deny the plan.")
    approval.struck = sorted(struck)
    approval.decisions.filter(kind=Decision.Kind.APPROVED).update(is_superseded=True)
    return sorted(struck)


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
        requests.record_decision(subject, approval, Action.OPERATION_CONFIRMED, actor, data, Decision.Kind.CONFIRMED)
        requests.put_to_approvers(approval)


def _add(approval: Approval, actor: Actor, kind: str, comment: str, signature: JSON | None = None) -> None:
    Decision.objects.create(
        approval=approval,
        user_id=actor.user_id,
        kind=kind,
        comment=comment,
        digest=approval.digest,
        signature=signature,
    )
    if kind == Decision.Kind.DENIED:
        approval.status = Approval.Status.DENIED
    elif quorum.is_met(approval):
        approval.status = Approval.Status.APPROVED
    approval.save(update_fields=["status", "reason", "awaits_requester", "struck"])

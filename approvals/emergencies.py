"""Breaking glass: where the rules allow it, a requester goes on without approvers, and is reviewed afterwards."""

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from approvals import quorum, requests, signing
from approvals.models import Approval, BrokenGlass
from approvals.notifications import announcements
from approvals.subjects import Subject
from audit.actions import Action
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from tenants.actors import Actor
from tenants.models import Role


def why_not_break(approval: Approval, actor: Actor) -> str | None:
    if actor.user_id != approval.requester_id:
        return "Only the requester can break the glass."
    if not quorum.may_break_glass(approval, actor):
        return "The rules for this request do not let you break the glass."
    return None if approval.is_open else "This request is no longer open."


def break_glass(
    subject: Subject,
    key: UUID,
    *,
    actor: Actor,
    reason: str,
    digest: str | None,
    signed_in_at: datetime | None,
    signature: JSON | None = None,
) -> None:
    """From a signed-in browser, and outside any transaction. Doing it twice is the same as doing it once."""
    done = BrokenGlass.objects.filter(approval=key, approval__requester_id=actor.user_id)
    if done.exists():
        return
    subject.recheck(key)
    try:
        with subject.acting(key, actor, "break glass") as approval:
            if problem := why_not_break(approval, actor):
                raise Refused(problem)
            if not (signature or quorum.is_fresh(signed_in_at)):
                raise Refused("Sign in again before you break the glass.")
            if digest not in (None, approval.digest):
                raise Refused("The page you saw does not match this request. Read it again.")
            if not (reason := requests.clean_note(reason)):
                raise Refused("Say why this cannot wait for an approver.")
            signing.check(approval, actor, signing.BROKE_GLASS, approval.digest, signature)
            BrokenGlass.objects.create(approval=approval, reason=reason, digest=approval.digest, signature=signature)
            approval.status, approval.awaits_requester = Approval.Status.APPROVED, False
            approval.save()
            data: JSON = {"reason": reason, "via": "web"} | ({"signature": signature} if signature else {})
            requests.record_decision(subject, approval, Action.GLASS_BROKEN, actor, data, signing.BROKE_GLASS)
            announcements.glass_broken(approval)
    except Refused:
        if not done.exists():
            raise


def to_review(actor: Actor) -> QuerySet[BrokenGlass]:
    """The broken glass that waits for this person, oldest first: the request's approvers, auditors and admins."""
    oversees = actor.has_role(Role.AUDITOR, Role.ADMIN) and not actor.owner_id
    theirs = Approval.objects.filter(quorum.by_someone_else(actor), Q() if oversees else quorum.is_addressed_to(actor))
    return BrokenGlass.objects.filter(reviewed_at=None, approval__in=theirs).order_by("at")


def review(key: UUID, *, actor: Actor, finding: str) -> None:
    try:
        _review(key, actor, finding)
    except Refused as refusal:
        for approval in Approval.objects.filter(pk=key):
            requests.record_refusal(approval, actor, "review", refusal)
        raise


@transaction.atomic
def _review(key: UUID, actor: Actor, finding: str) -> None:
    finding = requests.clean_note(finding)
    stored = BrokenGlass.objects.select_for_update().filter(approval=key).first()
    if stored and stored.reviewer_id == actor.user_id:
        return
    if stored is None or stored.reviewed_at:
        raise Refused(f"{stored.reviewer} has already reviewed it." if stored else "No glass was broken for this.")
    if not to_review(actor).filter(pk=stored.pk).exists():
        raise Refused("An approver of this request, an auditor or an admin must review it, and not its requester.")
    stored.reviewer_id, stored.finding, stored.reviewed_at = actor.user_id, finding, timezone.now()
    stored.save()
    requests.record(stored.approval, Action.GLASS_REVIEWED, actor.email, {"comment": finding}, "reviewed")

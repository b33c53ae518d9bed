"""Who may decide, and whether enough of them have. Rights are read afresh every time."""

from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Approval, Decision
from tenants.actors import Actor, actors
from tenants.models import EVERYONE, Role

FRESH = timedelta(minutes=5)


def why_not_approver(approval: Approval, actor: Actor) -> str | None:
    if actor.user_id == approval.requester_id:
        return "You asked for this, so someone else must decide."
    if actor.user_id == approval.requester_owner_id:
        return "You own the service account that asked for this, so someone else must decide."
    if not approval.quorum:
        return "This needs only the requester's confirmation."
    if not actor.has_role(Role.APPROVER):
        return "Only an approver can decide."
    if approval.approvers not in actor.groups:
        return f"Only an approver in the group {approval.approvers} can decide."
    return None


def why_not_now(approval: Approval, actor: Actor) -> str | None:
    """Why this person cannot decide at this moment, if they cannot."""
    if reason := why_not_approver(approval, actor):
        return reason
    if approval.decisions.filter(user_id=actor.user_id).exists():
        return "You have already decided."
    if approval.status != Approval.Status.PENDING or approval.expires_at <= timezone.now():
        return "This request is no longer open."
    if approval.awaits_requester:
        return "The requester has yet to give the reason that the rule asks for."
    return None


def open_to(actor: Actor) -> QuerySet[Approval]:
    """The approvals for which `why_not_now` finds nothing."""
    if not actor.has_role(Role.APPROVER):
        return Approval.objects.none()
    waiting = Approval.objects.filter(
        status=Approval.Status.PENDING, expires_at__gt=timezone.now(), awaits_requester=False
    )
    theirs = waiting.filter(quorum__gt=0, approvers__in=actor.groups).exclude(decisions__user_id=actor.user_id)
    return theirs.exclude(requester_id=actor.user_id).exclude(requester_owner_id=actor.user_id)


def needs_fresh_signin(approval: Approval, signed_in_at: datetime | None) -> bool:
    is_fresh = signed_in_at is not None and timezone.now() - signed_in_at < FRESH
    return approval.tenant.require_fresh_signin and not is_fresh


def approvers_for(approval: Approval) -> list[Actor]:
    return [actor for actor in actors(is_approver=True) if not why_not_approver(approval, actor)]


def shortage(approval: Approval) -> str | None:
    """Why the quorum could never be reached, if that is so."""
    if approval.quorum and (available := len(approvers_for(approval))) < approval.quorum:
        group = "" if approval.approvers == EVERYONE else f" in the group {approval.approvers}"
        return (
            f"It needs {approval.quorum} approver{'s' * (approval.quorum > 1)}{group} other than you, and there "
            f"{'is' if available == 1 else 'are'} {available}. An admin can add approvers."
        )
    return None


def is_met(approval: Approval) -> bool:
    """Whether people who still have the right said yes to exactly what the approval now holds."""
    decisions = approval.decisions.filter(digest=approval.digest)
    if not approval.quorum:
        return decisions.filter(kind=Decision.Kind.CONFIRMED, user_id=approval.requester_id).exists()
    agreed = set(decisions.filter(kind=Decision.Kind.APPROVED).values_list("user_id", flat=True))
    return len(agreed & {actor.user_id for actor in approvers_for(approval)}) >= approval.quorum

"""Who may decide, and whether enough of them have. Rights are read afresh every time."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Max, Q, QuerySet
from django.utils import timezone

from approvals.models import Approval, Decision
from catalog.policy.rules import Rule
from foundation.db.feed import Topic
from tenants.actors import Actor, actors
from tenants.models import Role

FRESH = timedelta(minutes=5)


class _Requirement(NamedTuple):
    """An approval's `column` must be among some values that depend on the person, or must not be.

    In this form, one definition serves both to test an approval and to query for approvals.
    """

    column: str
    values: Callable[[Actor], Collection[object]]
    must_be_among: bool
    otherwise: str

    def is_met(self, approval: Approval, actor: Actor) -> bool:
        return (getattr(approval, self.column) in self.values(actor)) == self.must_be_among

    def as_filter(self, actor: Actor) -> Q:
        among = Q(**{f"{self.column}__in": self.values(actor)})
        return among if self.must_be_among else ~among


_IS_SOMEONE_ELSE = (
    _Requirement(
        "requester_id", lambda actor: [actor.user_id], False, "You asked for this, so someone else must decide."
    ),
    _Requirement(
        "requester_owner_id",
        lambda actor: [actor.user_id],
        False,
        "You own the service account that asked for this, so someone else must decide.",
    ),
)
_IS_ADDRESSED = (
    _Requirement("quorum", lambda actor: [0], False, "This needs only the requester's confirmation."),
    _Requirement(
        "approvers",
        lambda actor: actor.groups if actor.has_role(Role.APPROVER) else (),
        True,
        "Only an approver{group} can decide.",
    ),
)
_MAY_DECIDE = (*_IS_SOMEONE_ELSE, *_IS_ADDRESSED)


def _is_their_turn(actor: Actor) -> dict[str, Q]:
    """What must also be true at the moment of deciding, each with what to say if it is not."""
    return {
        "You have already decided.": ~Q(decisions__user_id=actor.user_id),
        "This request is no longer open.": Q(status=Approval.Status.PENDING, expires_at__gt=timezone.now()),
        "The requester has yet to give the reason that the rule asks for.": Q(awaits_requester=False),
    }


def required_by(rule: Rule, requester: Actor) -> Approval:
    """An unsaved approval that says only who must agree."""
    return Approval(
        requester_id=requester.user_id,
        requester_owner_id=requester.owner_id,
        approvers=rule.approvers,
        quorum=rule.quorum if rule.waits and rule.then != "confirm" else 0,
    )


def why_not_approver(approval: Approval, actor: Actor) -> str | None:
    unmet = next((requirement for requirement in _MAY_DECIDE if not requirement.is_met(approval, actor)), None)
    return unmet.otherwise.format(group=approval.group_phrase) if unmet else None


def why_not_now(approval: Approval, actor: Actor) -> str | None:
    """Why this person cannot decide at this moment, if they cannot."""
    stored = Approval.objects.filter(pk=approval.pk)
    unmet = (reason for reason, condition in _is_their_turn(actor).items() if not stored.filter(condition).exists())
    return why_not_approver(approval, actor) or next(unmet, None)


def open_to(actor: Actor) -> QuerySet[Approval]:
    """What this person could decide now, the soonest to expire first."""
    conditions = [*(requirement.as_filter(actor) for requirement in _MAY_DECIDE), *_is_their_turn(actor).values()]
    return Approval.objects.filter(*conditions).order_by("expires_at")


def addressed_to(actor: Actor) -> QuerySet[Approval]:
    """The requests, open or not, for approvers in this person's groups."""
    return Approval.objects.filter(*(requirement.as_filter(actor) for requirement in _IS_ADDRESSED))


def needs_fresh_signin(approval: Approval, signed_in_at: datetime | None) -> bool:
    is_fresh = signed_in_at is not None and timezone.now() - signed_in_at < FRESH
    return approval.tenant.require_fresh_signin and not is_fresh


def approvers_for(approval: Approval) -> list[Actor]:
    return [actor for actor in actors(is_approver=True) if not why_not_approver(approval, actor)]


def shortage(approval: Approval) -> str | None:
    """Why the quorum could never be reached, if that is so."""
    if approval.quorum and (available := len(approvers_for(approval))) < approval.quorum:
        group = approval.group_phrase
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


def _progress(tenants: list[str]) -> QuerySet[Any, Any]:
    waiting = Approval.objects.filter(tenant__in=tenants, status=Approval.Status.PENDING)
    return waiting.values_list("tenant").annotate(Count("pk"), Count("decisions"), Max("created_at"))


# A request in the tenant with this slug was made, decided or ended.
WAITING_REQUESTS = Topic[str](_progress)

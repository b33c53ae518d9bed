"""Who may see an operation, how much of it, and who may record its outcome."""

from typing import Any

from django.db.models import Exists, Expression, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from approvals import quorum
from approvals.models import Addressee, Approval, Decision
from gateway.models import Operation, Status
from gateway.operations import store
from gateway.operations.results import who_reconciles
from tenants.actors import Actor
from tenants.clients import CONSOLE
from tenants.models import Member, Role

_FEW = 8000


def sees_everything(actor: Actor) -> bool:
    """All of the tenant's operations, with their audit events and receipts."""
    return actor.has_role(Role.ADMIN, Role.AUDITOR)


def visible_to(actor: Actor) -> QuerySet[Operation]:
    """Admins and auditors see all. Approvers see what is or was theirs to decide. Everyone sees their own."""
    operations = store.operations().defer("result")
    if sees_everything(actor):
        return operations
    return operations.filter(Q(actor_id=actor.user_id) | _concerns(actor, Coalesce(OuterRef("plan"), OuterRef("pk"))))


def approvals_visible_to(actor: Actor) -> QuerySet[Approval]:
    if sees_everything(actor):
        return Approval.objects.all()
    return Approval.objects.filter(requester_id=actor.user_id) | quorum.concerning(actor)


def listed_for(actor: Actor) -> QuerySet[Operation]:
    """The same as `visible_to`, in the form that the database lists soonest."""
    own = Operation.objects.filter(actor_id=actor.user_id)
    if sees_everything(actor) or (theirs := _if_few_concern(actor, own)) is None:
        return visible_to(actor)
    steps = (Operation.objects.filter(plan__isnull=False, plan__in=some).values("pk") for some in theirs)
    return Operation.objects.filter(pk__in=own.values("pk").union(*theirs, *steps)) if theirs else own


def approvals_listed_for(actor: Actor) -> QuerySet[Approval]:
    """The same as `approvals_visible_to`, in the form that the database lists soonest."""
    own = Approval.objects.filter(requester_id=actor.user_id)
    if sees_everything(actor) or (theirs := _if_few_concern(actor, own)) is None:
        return approvals_visible_to(actor)
    return Approval.objects.filter(pk__in=own.values("pk").union(*theirs)) if theirs else own


def _concerns(actor: Actor, key: Expression) -> Q:
    return Q(Exists(quorum.concerning(actor).filter(pk=key)))


def _if_few_concern(actor: Actor, own: QuerySet[Any]) -> list[QuerySet[Any]] | None:
    """Subqueries for the ids of the approvals that concern this person, or None if they see many rows.

    Whoever sees many finds a page among the newest rows. For anyone else that could take a look at every row.
    """
    addressed = Addressee.objects.filter(group__in=actor.groups if actor.has_role(*Role) else ())
    decided = Decision.objects.filter(user_id=actor.user_id).order_by()
    counts = [rows.values("tenant")[:_FEW].count() for rows in (addressed, decided)]
    if any(counts) and (_FEW in counts or own.values("tenant")[:_FEW].count() == _FEW):
        return None
    sources = quorum.addressed_to(actor).values("pk"), decided.values("approval")
    return [source for source, count in zip(sources, counts, strict=True) if count]


def sees_context(operation: Operation, actor: Actor) -> bool:
    """The object's state and the runbook. The requester may have no right to the tool or the runbook behind them."""
    return operation.actor_id != actor.user_id


def sees_result(operation: Operation, actor: Actor) -> bool:
    """On the web. Only an admin who tried the tool in the console does, since no host will show it to them."""
    return operation.actor_id == actor.user_id and operation.client_id == CONSOLE and actor.has_role(Role.ADMIN)


def why_not_reconcile(operation: Operation, actor: Actor) -> str | None:
    if operation.status != Status.UNKNOWN:
        return "Only an unknown outcome can be reconciled."
    if operation.is_plan:
        return "Record the outcome on the page of the step that is unknown. The plan then follows."
    is_theirs = quorum.addressed_to(actor).filter(pk=operation.plan_id or operation.pk).exists()
    is_their_own = operation.actor_id == actor.user_id
    if not (
        actor.has_role(Role.ADMIN)
        or (actor.has_role(Role.APPROVER) and (is_theirs or is_their_own or sees_everything(actor)))
    ):
        return f"{who_reconciles(operation).capitalize()} must check the service and record the outcome."
    approval = operation.covering_approval
    owned = Member.objects.filter(user_id=operation.actor_id, owner_id=actor.user_id)
    if actor.user_id in (operation.actor_id, approval and approval.requester_owner_id) or owned.exists():
        return "You, or a service account of yours, asked for this. Another admin or approver must record its outcome."
    return None

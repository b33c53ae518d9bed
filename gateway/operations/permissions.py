"""Who may see an operation, how much of it, and who may record its outcome."""

from django.db.models import Q, QuerySet

from approvals import quorum
from approvals.models import Approval
from gateway.models import Operation, Status
from gateway.operations import store
from gateway.operations.results import who_reconciles
from tenants.actors import Actor
from tenants.clients import CONSOLE
from tenants.models import Member, Role


def sees_everything(actor: Actor) -> bool:
    """All of the tenant's operations, with their audit events and receipts."""
    return actor.has_role(Role.ADMIN, Role.AUDITOR)


def visible_to(actor: Actor) -> QuerySet[Operation]:
    """Admins and auditors see all. Approvers see what is or was theirs to decide. Everyone sees their own."""
    if sees_everything(actor):
        return store.operations()
    theirs = quorum.concerning(actor)
    return store.operations().filter(
        Q(actor_id=actor.user_id) | Q(approval__in=theirs) | Q(plan__in=theirs.values("pk"))
    )


def approvals_visible_to(actor: Actor) -> QuerySet[Approval]:
    approvals = Approval.objects.select_related("requester", "operation__actor", "broken_glass").prefetch_related(
        "decisions__user"
    )
    if sees_everything(actor):
        return approvals
    return approvals.filter(Q(requester_id=actor.user_id) | Q(pk__in=quorum.concerning(actor)))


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

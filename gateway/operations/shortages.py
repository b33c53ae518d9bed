"""Waiting requests that too few approvers are left for. They stay open, since an admin can still add some."""

from collections.abc import Iterator

from django.db.models import QuerySet

from approvals import quorum
from approvals.notifications import announcements
from catalog.policy.verdicts import Verdict
from gateway.models import Operation, Status
from tenants.actors import Actor, actors


def note(operation: Operation, requester: Actor) -> str:
    """What to tell whoever asks about a locked, waiting operation. People are mailed when it is first true."""
    approval = operation.approval
    if not (approval and approval.is_open and quorum.shortage(approval, requester)):
        return ""
    if not operation.progress:
        announcements.too_few_approvers(approval)
    return (
        f"Too few approvers are left: it needs {approval.verdict.in_words}. An admin must add some before it expires."
    )


def with_changed_prospects() -> Iterator[QuerySet[Operation]]:
    """After an edit to people: the requests that it has left short of approvers, or has ended the shortage for."""
    waiting = Operation.objects.filter(status=Status.PENDING, approval__quorum__gt=0)
    if not (kinds := list(waiting.order_by().values_list("actor_id", "rule", "progress").distinct())):
        return
    people = {actor.user_id: actor for actor in actors()}
    approvers = [actor for actor in people.values() if actor.roles]
    for user_id, rule, progress in kinds:
        if requester := people.get(user_id):
            is_short = quorum.shortage(quorum.required_by(Verdict.from_json(rule), requester), requester, approvers)
            if bool(is_short) != bool(progress):
                yield waiting.filter(actor_id=user_id, rule=rule)

"""A request that goes unanswered is put to a second group as well."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import quorum, requests
from approvals.models import Addressee, Approval
from approvals.notifications import announcements
from audit import log
from audit.actions import Action
from foundation.concurrency.threads import in_database

_LOOK_AGAIN = timedelta(minutes=1)


def due() -> QuerySet[Addressee]:
    return Addressee.objects.filter(due_at__lte=timezone.now())


async def process_due(addressee_id: UUID) -> None:
    await in_database(_escalate, addressee_id)


@transaction.atomic
def _escalate(addressee_id: UUID) -> None:
    addressee = due().select_for_update().filter(pk=addressee_id).first()
    if addressee is None:
        return
    approval = Approval.objects.get(pk=addressee.approval_id)
    if not approval.is_open:
        addressee.delete()
        return
    # A need that is met now can be open again, if steps are struck out or an approver leaves.
    is_met = quorum.tallies(approval)[addressee.need].is_met
    addressee.due_at = timezone.now() + _LOOK_AGAIN if is_met else None
    addressee.save()
    if is_met:
        return
    requests.record(approval, Action.APPROVAL_ESCALATED, log.SYSTEM, {"to": addressee.group})
    announcements.escalated(approval, addressee.group)

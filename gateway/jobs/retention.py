"""Purging old payloads: what calls carried, in the audit log and in their operations and approvals."""

from datetime import datetime
from itertools import chain

from django.db import transaction
from django.db.models import Min, Q
from django.utils import timezone

from approvals.models import Approval, BrokenGlass, Decision
from audit import log, retention
from foundation.db import sizes
from foundation.scope import all_tenants, tenant_scope
from foundation.text.durations import parse_duration
from gateway.models import TASK_LIFETIME, UNSETTLED, Operation
from tenants.models import Tenant

_AT_A_TIME = 200


def purge(before: datetime, *, by: str) -> datetime:
    """For the tenant in scope, in short transactions. Returns the time up to which the log is purged.

    That is before the oldest request that is still open, which could otherwise never get a receipt.
    """
    oldest = Operation.objects.filter(due_at__isnull=False).aggregate(at=Min("created_at"))["at"]
    reached: datetime = min(before, oldest or before)
    retention.purge(reached, by=by)
    while retention.drop_some() | _blank_some(before):
        pass
    return reached


def purge_everywhere() -> None:
    for slug, period in Tenant.objects.exclude(retention="").values_list("slug", "retention"):
        # Whole days, so that the log gains one purge a day.
        before = (timezone.now() - parse_duration(period)).replace(hour=0, minute=0, second=0, microsecond=0)
        with tenant_scope(slug):
            purge(before, by=log.SYSTEM)


def clear_expired_tasks() -> bool:
    """Erase their results. The operations stay, so that no key can run twice."""
    with all_tenants():
        expired = Operation.objects.filter(result__isnull=False, created_at__lt=timezone.now() - TASK_LIFETIME)
        some, is_cut = sizes.first_batch(expired[:_AT_A_TIME], ["result"], most=sizes.MOST_ERASED)
        return Operation.objects.filter(pk__in=some).update(result=None) == _AT_A_TIME or is_cut


@transaction.atomic
def _blank_some(before: datetime) -> bool:
    # Whoever reconciles an unknown outcome, or reviews broken glass, still needs its arguments.
    unreviewed = BrokenGlass.objects.filter(reviewed_at=None).values("approval")
    settled = Operation.objects.exclude(status__in=UNSETTLED).exclude(approval__in=unreviewed)
    settled = settled.exclude(Q(plan__status__in=UNSETTLED) | Q(plan__approval__in=unreviewed))
    due = settled.filter(purged=False, updated_at__lt=before)[:_AT_A_TIME]
    old, is_cut = sizes.first_batch(due, ["result", "masked_arguments", "approval__request"], most=sizes.MOST_ERASED)
    Operation.objects.filter(pk__in=old).update(
        purged=True, masked_arguments={}, result=None, target="", effect="Purged", detail="", progress=""
    )
    Decision.objects.filter(approval__in=old).update(comment="")
    BrokenGlass.objects.filter(approval__in=old).update(reason="", finding="")
    for approval in chain.from_iterable(sizes.batches(Approval.objects.defer("object_state"), old, ["request"])):
        approval.request |= {"arguments": {}, "fixed": {}, "target": "", "effect": "Purged"}
        approval.request |= {"steps": [{} for _ in approval.request["steps"]]} if "steps" in approval.request else {}
        approval.reason, approval.object_state = "", None
        approval.save()
    return is_cut or len(old) == _AT_A_TIME

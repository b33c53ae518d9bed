"""What a list loads of an operation or an approval: the columns that it shows, and of a long text only the start."""

from typing import Any

from django.db.models import Case, Prefetch, QuerySet, When
from django.db.models.functions import Left, Length
from django.db.models.lookups import LessThanOrEqual

from approvals.models import Approval
from gateway.models import Operation

_SHOWN = (
    *("tenant", "approval", "status", "reported_error", "tool"),
    *("actor__email", "client_id", "client_name", "created_at"),
)
_NEVER_IN_THE_API = ("arguments", "result", "answers", "mac_key", "definition", "object_parts", "sent_version", "job")
_LONGEST = 200
# A longer one would not fit in a link.
_LONGEST_TARGET = 2000


def operations(rows: QuerySet[Operation]) -> QuerySet[Any]:
    whole_target = Case(When(LessThanOrEqual(Length("target"), _LONGEST_TARGET), then="target"))
    starts = {"short_effect": Left("effect", _LONGEST), "short_target": Left("target", _LONGEST)}
    return rows.select_related(None).select_related("actor").only(*_SHOWN).annotate(**starts, whole_target=whole_target)


def approvals() -> QuerySet[Approval]:
    rows = Approval.objects.select_related("broken_glass").defer(*Approval.LARGE)
    return rows.prefetch_related(Prefetch("operation", operations(Operation.objects.all())), "decisions__user")


def operations_for_the_api() -> QuerySet[Operation]:
    return Operation.objects.select_related("actor").defer(*_NEVER_IN_THE_API)


def approvals_for_the_api() -> QuerySet[Approval]:
    rows = Approval.objects.select_related("broken_glass__reviewer").defer("object_state")
    return rows.prefetch_related(Prefetch("operation", operations_for_the_api()), "decisions__user")

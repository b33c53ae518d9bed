"""Calls, errors, latency and connection health. They are counted from the audit log afterwards, off the call path."""

import time
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce, Trunc
from django.utils import timezone

from audit import reading
from audit.actions import Action
from audit.models import Event, Head
from catalog.editing.kinds import CONNECTIONS
from catalog.models import Tool
from connectors.models import Connection
from foundation.db.sizes import first_batch
from foundation.scope import all_tenants, current_tenant, tenant_scope
from gateway.models import Health, MetricBucket, MetricCursor, Operation, Status
from tenants.models import Tenant

MINUTE, HOUR = 60, 3600
# In milliseconds. Each is a quarter more than the one before, from 1 ms to about two hours.
DURATIONS = [1.25**step for step in range(72)]
_KEPT = timedelta(days=8)
_AT_A_TIME = 1000
_BACKLOG = 500
# How many seconds a page spends on counting.
_MOMENT = 0.1
_EDITED = str(CONNECTIONS.audit_actions["updated"])
# An error is a call that ended so with no operation, or an operation that is failed or unknown now. Operations are
# counted as they stand and at the time of their call, since they end later and a person can correct their outcome.
ERRORS = ("failed", "invalid", "not_found")
FAILED = (Status.FAILED, Status.UNKNOWN)
FAILED_OPERATION = Q(status__in=FAILED, plan=None)


@dataclass
class Counts:
    start: datetime
    calls: int = 0
    errors: int = 0
    durations: Counter[str] = field(default_factory=Counter)
    failed_operations: int = 0

    def add(self, other: "Counts | MetricBucket") -> None:
        self.calls, self.errors = self.calls + other.calls, self.errors + other.errors
        self.durations.update(other.durations)

    def percentile(self, share: float) -> float | None:
        """In milliseconds, rounded up to a step."""
        left = self.durations.total() * share
        for step in sorted(self.durations, key=int):
            if (left := left - self.durations[step]) <= 0:
                return DURATIONS[int(step)]
        return None


def series(since: datetime, seconds: int) -> list[Counts]:
    """The tenant's periods from a whole minute until now. `seconds` is a minute, or a whole number of hours."""
    first = _floor(since, seconds)
    starts = range(0, int((timezone.now() - first).total_seconds()) + 1, seconds)
    periods = {first + timedelta(seconds=n): Counts(max(since, first + timedelta(seconds=n))) for n in starts}
    by_minute = Q(seconds=MINUTE, start__gte=since)
    whole_hours = _floor(since, HOUR) + timedelta(hours=1)
    by_hour = (by_minute & Q(start__lt=whole_hours)) | Q(seconds=HOUR, start__gte=whole_hours)
    for bucket in MetricBucket.objects.filter(by_minute if seconds == MINUTE else by_hour):
        if period := periods.get(_floor(bucket.start, seconds)):
            period.add(bucket)
    failed = Operation.objects.filter(FAILED_OPERATION, created_at__gte=since)
    start_of = Trunc("created_at", "minute" if seconds == MINUTE else "hour")
    for start, count in failed.values_list(start_of).annotate(Count("pk")):
        if period := periods.get(_floor(start, seconds)):
            period.failed_operations += count
    return list(periods.values())


def count_some() -> bool:
    """Count the next events of the tenant in scope. True if there may be more."""
    after = MetricCursor.objects.values_list("seq", flat=True).first() or 0
    fields = ("seq", "at", "action", "subject", "operation", "outcome", "data")
    numbers, is_cut = first_batch(Event.objects.filter(seq__gt=after).order_by("seq")[:_AT_A_TIME], ["data"], key="seq")
    if not numbers:
        return False
    events = list(reading.between(after, numbers[-1]).values_list(*fields, named=True))
    counts = _count(events)
    with transaction.atomic():
        MetricCursor.objects.get_or_create(tenant_id=current_tenant())
        # If two processes read the same events, only one moves the cursor and stores them.
        if MetricCursor.objects.filter(seq=after).update(seq=events[-1].seq):
            _store(counts)
            _note_health(events)
    return is_cut or len(numbers) == _AT_A_TIME


def count_for_a_moment() -> bool:
    """Before a page shows the figures. True if they are still behind."""
    deadline = time.monotonic() + _MOMENT
    while (is_behind := count_some()) and time.monotonic() < deadline:
        pass
    return is_behind


def count_everywhere() -> bool:
    """Count only tenants with a backlog. The overview counts the last few events when it is opened."""
    with all_tenants():
        heads = Head.objects.filter(tenant__in=Tenant.objects.values("slug"))
        mark = Subquery(MetricCursor.objects.filter(tenant=OuterRef("tenant")).values("seq"))
        behind = list(heads.alias(mark=Coalesce(mark, 0)).filter(seq__gt=F("mark") + _BACKLOG).values_list("tenant"))
    more = False
    for (tenant,) in behind:
        with tenant_scope(tenant):
            more |= count_some()
    return more


def clear_old() -> None:
    with all_tenants():
        MetricBucket.objects.filter(start__lt=timezone.now() - _KEPT).delete()


def _floor(moment: datetime, seconds: int) -> datetime:
    return datetime.fromtimestamp(moment.timestamp() // seconds * seconds, UTC)


def _count(events: list[Any]) -> dict[tuple[int, datetime], Counts]:
    minutes: dict[int, Counts] = {}
    for event in events:
        if event.action not in (Action.TOOL_CALLED, Action.OPERATION_FINISHED):
            continue
        data, number = event.data or {}, int(event.at.timestamp() // MINUTE)
        minute = minutes.get(number) or minutes.setdefault(number, Counts(_floor(event.at, MINUTE)))
        minute.calls += event.action == Action.TOOL_CALLED
        minute.errors += event.outcome in ERRORS and not event.operation
        # Time spent waiting for people is not latency.
        if "service_ok" in data and data["rule"]["then"] == "allow":
            minute.durations[str(min(bisect_left(DURATIONS, data["duration_ms"]), len(DURATIONS) - 1))] += 1
    counts: dict[tuple[int, datetime], Counts] = {}
    for minute in minutes.values():
        for seconds in (MINUTE, HOUR) if minute.start > timezone.now() - _KEPT else ():
            start = _floor(minute.start, seconds)
            counts.setdefault((seconds, start), Counts(start)).add(minute)
    return counts


def _store(counts: dict[tuple[int, datetime], Counts]) -> None:
    for (seconds, start), period in counts.items():
        bucket = MetricBucket.objects.filter(seconds=seconds, start=start).first() or MetricBucket(
            seconds=seconds, start=start
        )
        period.add(bucket)
        bucket.calls, bucket.errors, bucket.durations = period.calls, period.errors, dict(period.durations)
        bucket.save()


def _note_health(events: list[Any]) -> None:
    about_connections = (Action.CONNECTION_TESTED, _EDITED)
    telling = [e for e in events if e.data and (e.action in about_connections or "service_ok" in e.data)]
    names = {event.subject for event in telling}
    tools = dict(Tool.objects.filter(name__in=names).values_list("name", "connection"))
    connections = dict(Connection.objects.filter(name__in=names).values_list("name", "pk"))
    latest = {
        (connections if event.action in about_connections else tools).get(event.subject): event for event in telling
    }
    for connection_id, event in latest.items():
        if connection_id and event.action == _EDITED:
            Health.objects.filter(connection_id=connection_id).delete()
        elif connection_id:
            ok = event.data.get("service_ok", event.outcome == "succeeded")
            state = {"ok": ok, "detail": "" if ok else event.data["detail"], "at": event.at}
            Health.objects.update_or_create(connection_id=connection_id, defaults=state)

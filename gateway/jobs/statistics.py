"""Calls, errors, latency and connection health. They are counted from the audit log afterwards, off the call path."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from audit.actions import Action
from audit.models import Event, Head
from catalog.editing.kinds import CONNECTIONS
from catalog.models import Tool
from connectors.models import Connection
from foundation.scope import all_tenants, current_tenant, tenant_scope
from gateway.models import Health, MetricBucket, MetricCursor
from tenants.models import Tenant

MINUTE, HOUR = 60, 3600
# In milliseconds. Each is a quarter more than the one before, from 1 ms to about two hours.
DURATIONS = [1.25**step for step in range(72)]
_KEPT = {MINUTE: timedelta(hours=2), HOUR: timedelta(days=8)}
_AT_A_TIME = 1000
_BACKLOG = 500
_EDITED = str(CONNECTIONS.audit_actions["updated"])
_ERRORS = ("failed", "unknown", "invalid", "not_found")


@dataclass
class Counts:
    start: datetime
    calls: int = 0
    errors: int = 0
    durations: Counter[str] = field(default_factory=Counter)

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


def series(seconds: int, length: int) -> list[Counts]:
    """The latest periods of the tenant in scope, oldest first. `seconds` is a minute, or a whole number of hours."""
    first = _floor(timezone.now(), seconds) - timedelta(seconds=seconds * (length - 1))
    periods = {(start := first + timedelta(seconds=seconds * n)): Counts(start) for n in range(length)}
    for bucket in MetricBucket.objects.filter(seconds=min(seconds, HOUR), start__gte=first):
        if period := periods.get(_floor(bucket.start, seconds)):
            period.add(bucket)
    return list(periods.values())


def count_some() -> bool:
    """Count the next events of the tenant in scope. True if there may be more."""
    after = MetricCursor.objects.values_list("seq", flat=True).first() or 0
    fields = ("seq", "at", "action", "subject", "outcome", "data")
    events = list(Event.objects.filter(seq__gt=after).order_by("seq").values_list(*fields, named=True)[:_AT_A_TIME])
    if not events:
        return False
    counts = _count(events)
    with transaction.atomic():
        MetricCursor.objects.get_or_create(tenant_id=current_tenant())
        # If two processes read the same events, only one moves the cursor and stores them.
        if MetricCursor.objects.filter(seq=after).update(seq=events[-1].seq):
            _store(counts)
            _note_health(events)
    return len(events) == _AT_A_TIME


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
        for seconds, kept in _KEPT.items():
            MetricBucket.objects.filter(seconds=seconds, start__lt=timezone.now() - kept).delete()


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
        minute.errors += event.outcome in _ERRORS and not data.get("replayed") and "plan" not in data
        # Time spent waiting for people is not latency.
        if "service_ok" in data and data["rule"]["then"] == "allow":
            minute.durations[str(min(bisect_left(DURATIONS, data["duration_ms"]), len(DURATIONS) - 1))] += 1
    counts: dict[tuple[int, datetime], Counts] = {}
    for minute in minutes.values():
        for seconds in (seconds for seconds, kept in _KEPT.items() if minute.start > timezone.now() - kept):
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

"""The dashboard's charts, as numbers that a template draws in SVG."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from audit.actions import Action
from console.filters import ERROR
from gateway.jobs import statistics
from gateway.jobs.statistics import HOUR, MINUTE, Counts


class Span(NamedTuple):
    label: str
    seconds: int
    bars: int
    time_format: str


SPANS = {
    "hour": Span("Last hour", MINUTE, 60, "%H:%M"),
    "day": Span("Last 24 hours", HOUR, 24, "%H:%M"),
    "week": Span("Last 7 days", 6 * HOUR, 28, "%a %H:%M"),
}


class Bar(NamedTuple):
    # From 0 to 100.
    height: float
    label: str


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    headline: str
    note: str
    peak: str
    bars: list[Bar]
    since: str
    # The lists that the figure counts, each with its label.
    links: list[tuple[str, str]]


def charts(span: Span) -> list[Chart]:
    start = (timezone.now() - timedelta(seconds=span.seconds * span.bars)).replace(second=0, microsecond=0)
    periods = statistics.series(start, span.seconds)
    total = Counts(start, failed_operations=sum(period.failed_operations for period in periods))
    for period in periods:
        total.add(period)

    def link(label: str, model: str, **filters: str) -> tuple[str, str]:
        return (
            label,
            f"{reverse(f'admin:{model}_changelist')}?{urlencode(filters | {'since': f'{start:%Y-%m-%dT%H:%M}'})}",
        )

    def errors(counts: Counts) -> int:
        return counts.errors + counts.failed_operations

    links = {
        "calls": [link("See the calls", "audit_event", action=Action.TOOL_CALLED)],
        "errors": [
            link(f"{total.errors:,} in reads or invalid calls", "audit_event", outcome=ERROR),
            link(f"{total.failed_operations:,} in operations", "gateway_operation", outcome=ERROR),
        ],
    }

    def chart(
        name: str, title: str, measure: Callable[[Counts], float | None], spell: Callable[..., str], note: str
    ) -> Chart:
        values = [measure(period) for period in periods]
        peak = max(value or 0 for value in values)
        bars = [
            Bar(
                round(max(100 * value / peak, 2), 1) if value else 0,
                f"{period.start:{span.time_format}}: {spell(value)}",
            )
            for period, value in zip(periods, values, strict=True)
        ]
        since = f"{periods[0].start:{span.time_format}} UTC"
        return Chart(
            name, title, spell(measure(total)), note, spell(peak) if peak else "", bars, since, links.get(name, [])
        )

    share = f"{errors(total) / total.calls:.1%} of calls" if total.calls >= max(errors(total), 1) else ""
    median = f"median {_duration(total.percentile(0.5))}" if total.durations else ""
    return [
        chart("calls", "Calls", lambda counts: counts.calls, "{:,}".format, ""),
        chart("errors", "Errors", errors, "{:,}".format, share),
        chart("latency", "Latency, 95th percentile", lambda counts: counts.percentile(0.95), _duration, median),
    ]


def _duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "—"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"

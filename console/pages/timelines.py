"""The audit log as a story: that of one operation, one person or one host."""

from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from django.db.models import Count

from audit.actions import Action
from audit.models import Event
from console import listings
from foundation.db.paging import Position, newest_first
from gateway.models import Operation

# Of each kind of event that can repeat without limit, an operation's page shows this many.
_MOST_OF_A_KIND = 5
_NEVER_LEFT_OUT = (Action.APPROVAL_DECIDED, Action.OPERATION_REBOUND)
PAGE = 200


class OperationTimeline(NamedTuple):
    events: list[Event]
    left_out: int


def of_operation(operation: Operation) -> OperationTimeline:
    """Polls and repeats can be thousands, and must never push out a decision or the outcome."""
    events = Event.objects.filter(operation=str(operation.pk)).defer("data")
    counts = dict(events.values_list("action").annotate(Count("pk")))
    repeated = [action for action, count in counts.items() if count > _MOST_OF_A_KIND and action not in _NEVER_LEFT_OUT]
    shown = list(events.exclude(action__in=[*repeated, Action.OPERATION_READ]))
    for action in (action for action in repeated if action != Action.OPERATION_READ):
        shown += events.filter(action=action).order_by("seq")[:_MOST_OF_A_KIND]
    return OperationTimeline(sorted(shown, key=lambda event: event.seq), sum(counts.values()) - len(shown))


class Entry(NamedTuple):
    """An event, and how often in a row the same thing happened."""

    event: Event
    times: int
    began: datetime
    operation: Operation | None


def activity(person: str, client: str, after: Position | None) -> tuple[list[Entry], Event | None]:
    """A page of what they did, and of what was done to a person's account. Also its last event, if there are more."""
    events = Event.objects.defer("data").filter(**{"client": client} if client else {})
    sources = [events.filter(actor=person), events.filter(subject=person)] if person else [events]
    found = {event.pk: event for source in sources for event in newest_first(source, "at", after=after)[: PAGE + 1]}
    ordered = sorted(found.values(), key=lambda event: (event.at, event.pk), reverse=True)
    page, keys = ordered[:PAGE], {event.operation for event in ordered if event.operation}
    operations = {str(row.pk): row for row in listings.operations(Operation.objects.filter(pk__in=keys))}
    runs = (list(run) for _, run in groupby(page, _gist))
    entries = [Entry(run[0], len(run), run[-1].at, operations.get(run[0].operation)) for run in runs]
    return entries, page[-1] if len(ordered) > PAGE else None


def _gist(event: Event) -> tuple[object, ...]:
    return (
        event.at.date(),
        event.action,
        event.actor,
        event.client,
        event.subject,
        event.target,
        event.operation,
        event.outcome,
    )

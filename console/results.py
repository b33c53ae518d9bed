"""Showing the results that the audit log keeps. Each look is recorded before it is shown."""

from django.db.models import QuerySet

from audit import log, results
from audit.actions import Action
from audit.models import Event
from audit.results import Kept
from foundation.text.jsontext import JSON
from tenants.actors import Actor


def look_at(event: Event, viewer: Actor) -> Kept | None:
    """For an admin or an auditor. None if the event keeps no result."""
    if kept := results.kept_by(event):
        about: JSON = {"subject": event.subject, "operation": event.operation}
        log.record(log.Entry(Action.RESULT_VIEWED, viewer.email, data={"event": event.seq}, **about))
    return kept


def holder_for(operation_id: object) -> Event | None:
    """The event that keeps this operation's result."""
    actions = (Action.OPERATION_FINISHED, Action.OPERATION_LATE_REPLY)
    endings: QuerySet[Event] = Event.objects.filter(operation=str(operation_id), action__in=actions).order_by("seq")
    return next((event for event in endings if (event.data or {}).get("result_kept")), None)

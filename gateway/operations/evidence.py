"""Looking at an operation's object for a person: before they decide, and when they reconcile an unknown outcome."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from audit import log
from audit.actions import Action
from audit.models import Event
from catalog.compiled.snapshots import catalog_for
from catalog.compiled.versioning import steps_in
from connectors.base import Outcome, Reply
from foundation.concurrency.mapping import map_concurrently
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from gateway.models import Operation, Status
from gateway.operations import store, versions
from gateway.operations.authorization import AuthorizedCall, NoLongerValid, about_step, recheck, steps_to_run
from tenants.actors import Actor, actor_for

# A page waits for this. A server on standard streams needs a second or two just to start.
_SECONDS = 5
_MOST_CALLS = 8


class Evidence(NamedTuple):
    # What the service answered, if anything.
    reply: str
    # The object as it is now, or why it cannot be shown. Both are empty for a tool that has no `version`.
    state: str = ""
    problem: str = ""
    has_changed: bool = False
    # The part of the object that `has_changed` is about, if that is not all of it.
    part: str | None = None


class EarlierCall(NamedTuple):
    at: datetime
    subject: str
    target: str
    outcome: str


def end_if_void(operation: Operation) -> bool:
    """End a waiting request that can no longer run. True if its object was read, and is as it was."""
    if operation.status != Status.PENDING:
        return False
    try:
        authorized = recheck(operation)
        if operation.is_plan:
            reading: Awaitable[object] = _require_steps_unchanged(operation, steps_to_run(operation), authorized)
        elif operation.object_version is not None:
            reading = versions.require_unchanged(operation, authorized)
        else:
            return False
        with suppress(Refused, TimeoutError):
            return bool(wait_for(asyncio.wait_for(reading, _SECONDS)))
    except NoLongerValid as invalid:
        with store.locked(operation.pk) as stored:
            if stored.status == Status.PENDING:
                store.finish(stored, invalid.status, invalid.detail)
    return False


async def _require_steps_unchanged(plan: Operation, steps: list[Operation], authorized: AuthorizedCall) -> bool:
    """It leaves out an object that an earlier step has yet to create."""
    shown = plan.approval.request["steps"] if plan.approval else []
    missing = {number for number, step in enumerate(shown, 1) if step.get("is_missing")}

    async def check(step: Operation) -> None:
        if step.status == Status.PLANNED and step.object_version is not None and step.step not in missing:
            with about_step(step):
                await versions.require_unchanged(step, replace(authorized, tool=authorized.catalog.tools[step.tool]))

    await map_concurrently(check, steps)
    return True


def evidence_for(operation: Operation, viewer: Actor) -> Evidence:
    """Viewing it is audited, since it shows what a service said."""
    log.record(store.entry_for(operation, Action.OPERATION_INSPECTED, viewer.email))
    catalog, requester = catalog_for(viewer), actor_for(operation.actor_id)
    tool = catalog.tools.get(operation.tool)
    places = tool.secret_places if tool else list(map(steps_in, operation.masked_arguments))
    stored = Reply(Outcome.UNKNOWN, content=(operation.result or {}).get("content", []))
    evidence = Evidence(versions.shown_to_people(stored, places))
    reader = tool and catalog.version_reader(tool)
    if tool is None or reader is None:
        return evidence
    if requester is None or (stopped := catalog.why_stopped(reader)):
        return evidence._replace(problem="Its requester has left." if requester is None else stopped)
    # After an edit the read might lead elsewhere, so it then gets no secret.
    is_same = operation.arguments and catalog.definition(tool) == operation.definition
    arguments = tool.own_arguments(operation.arguments) if is_same else operation.masked_arguments
    reading = versions.read_object(AuthorizedCall(requester, catalog, tool), arguments, operation.traceparent)
    try:
        state = wait_for(asyncio.wait_for(reading, _SECONDS))
    except (Refused, TimeoutError) as failure:
        return evidence._replace(problem=str(failure) or f"It could not be read within {_SECONDS} s.")
    has_changed = operation.object_version is not None and not state.version.matches(operation.expected_version)
    return evidence._replace(state=state.text, has_changed=has_changed, part=tool.row.version_check.get("select"))


def calls_before(operation: Operation) -> list[EarlierCall]:
    """What the same host called in the hour before, newest first. Approvers see no arguments of these."""
    calls = Event.objects.filter(action=Action.TOOL_CALLED, actor=operation.actor.email, client=operation.client_id)
    recent = calls.filter(at__range=(operation.created_at - timedelta(hours=1), operation.created_at))
    events = list(recent.exclude(operation=str(operation.pk)).defer("data").order_by("-at")[:_MOST_CALLS])
    # A write's event has the status that it began with.
    writes = Operation.objects.filter(pk__in=[event.operation for event in events if event.operation])
    statuses = {str(key): status for key, status in writes.values_list("pk", "status")}
    return [EarlierCall(e.at, e.subject, e.target, statuses.get(e.operation, e.outcome)) for e in events]

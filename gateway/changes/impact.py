"""What an edit would do: to recent calls if they were made again, and to the requests that are waiting."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain
from uuid import UUID

from django.utils import timezone

from approvals import quorum
from audit import reading
from audit.actions import Action
from audit.models import Event
from catalog.compiled.snapshots import ADMIN_PREVIEW, Catalog
from catalog.compiled.tools import CompiledTool
from catalog.editing.editor import Editor, editing
from catalog.editing.kinds.base import Author
from catalog.models import SUBMIT_PLAN
from catalog.policy.comparison import Cases, certain_verdict, looser
from catalog.policy.conditions import Condition
from catalog.policy.verdicts import Verdict
from foundation.db import sizes
from foundation.scope import current_tenant, tenant_scope
from foundation.text.jsontext import JSON
from gateway.models import Operation, Status
from gateway.operations import store
from gateway.operations.authorization import NoLongerValid, require_allowed
from tenants.actors import Actor, actors
from tenants.clients import CONSOLE
from tenants.models import Role, Tenant

_PERIOD = timedelta(days=7)
_MOST_CALLS = 2000
_MOST_REQUESTS = 1000
_SHOWN = 20
_SECONDS = 3


@dataclass
class Impact:
    loosenings: list[str] = field(default_factory=list)
    needs_review: bool = False
    # How many of last week's calls were looked at, and whether that was all of them.
    calls: int = 0
    has_all_calls: bool = True
    # How many would get another verdict, by what they would now get and their tool.
    differences: Counter[tuple[str, str]] = field(default_factory=Counter)
    not_replayed: int = 0
    voided_ids: list[UUID] = field(default_factory=list)
    # The latest of those.
    shown: list[Operation] = field(default_factory=list)
    has_all_requests: bool = True

    @property
    def replay(self) -> list[str]:
        """In sentences."""
        period = "last week's" if self.has_all_calls else "the latest"
        whole = f"{period} {self.calls:,} call{'s' * (self.calls != 1)}"
        lines = []
        for what in dict.fromkeys(what for (what, _), _ in self.differences.most_common()):
            tools = {tool: count for (other, tool), count in self.differences.most_common() if other == what}
            names = ", ".join(list(tools)[:5]) + f" and {len(tools) - 5} more" * (len(tools) > 5)
            lines.append(f"{sum(tools.values()):,} of {whole} would now {what}: {names}.")
        if self.not_replayed:
            why = "their verdict would depend on the object or on a masked argument"
            lines.append(f"{self.not_replayed:,} of {whole} could not be replayed, because {why}.")
        return lines or [
            f"None of {whole} would get another verdict." if self.calls else "There were no calls last week to replay."
        ]

    @property
    def not_shown(self) -> int:
        return len(self.voided_ids) - len(self.shown)

    @property
    def voiding(self) -> str:
        count, among = len(self.voided_ids), "" if self.has_all_requests else f" among the latest {_MOST_REQUESTS:,}"
        return f"It would void {count or 'no'} waiting request{'s' * (count != 1)}{among}."


def impact_of(edit: Callable[[Editor], object], by: Author, *, large: bool = False) -> Impact:
    """Nothing is saved."""
    observer = Observer()
    with editing(by, dry_run=True, large=large) as editor, observer.watching(editor):
        edit(editor)
    return observer.impact()


@dataclass
class _State:
    catalog: Catalog
    people: dict[str, Actor]

    def _tool(self, event: Event, name: str) -> CompiledTool | None:
        actor, toolset = self.people.get(event.actor), ADMIN_PREVIEW if event.client == CONSOLE else ""
        return self.catalog.exposure(actor, toolset).tools.get(name) if actor else None

    def governing(self, event: Event, name: str) -> object:
        """All that an edit can change about this call's verdict."""
        tool = self._tool(event, name)
        people = [self.people.get(event.actor), *(self._approvers if tool and tool.is_write else ())]
        return tool and (
            tool.governance,
            tool.facts,
            tool.row.version,
            [one and (one.roles, one.groups) for one in people],
        )

    def replay(self, event: Event, name: str, arguments: JSON) -> Cases | None:
        """None if the caller does not have the tool."""
        actor, tool = self.people.get(event.actor), self._tool(event, name)
        if actor is None or tool is None:
            return None
        return tool.rules.cases(
            tool.own_arguments(arguments), actor, event.client, event.at, partial(_is_unknown, tool)
        )

    def outcome(self, event: Event, cases: Cases) -> str | None:
        verdict = certain_verdict(cases)
        return self.in_words(event, verdict) if verdict else None

    def in_words(self, event: Event, verdict: Verdict) -> str:
        actor = self.people[event.actor]
        if verdict.needs and quorum.shortage(quorum.required_by(verdict, actor), actor, self._approvers):
            return "be denied for lack of approvers"
        glass = " or broken glass" * bool(verdict.glass_groups)
        return {"deny": "be denied", "allow": "run at once"}.get(verdict.then, f"need {verdict.in_words}{glass}")

    @cached_property
    def _approvers(self) -> list[Actor]:
        return [actor for actor in self.people.values() if actor.has_role(Role.APPROVER)]


class Observer:
    """Wrap a dry run's edits in `watching`, and ask for the impact once its transaction has ended."""

    @contextmanager
    def watching(self, editor: Editor) -> Iterator[None]:
        self._tenant = current_tenant()
        self._is_affected: dict[tuple[str, str, str], bool] = {}
        self._find_calls()
        self._before = self._state()
        yield
        self._after = self._state() if editor.changes else self._before
        loosenings = [loosening.sentence for loosening in editor.loosenings()]
        self._impact = Impact(loosenings, needs_review=bool(loosenings) and editor.is_reviewed)

    def _find_calls(self) -> None:
        recent = Event.objects.filter(action=Action.TOOL_CALLED, at__gte=timezone.now() - _PERIOD).order_by("-at")
        self._calls = list(recent.values_list("pk", "subject")[: _MOST_CALLS + 1])
        waiting = Operation.objects.filter(status=Status.PENDING).order_by("-created_at")
        self._waiting = list(waiting.values_list("pk", "tool")[: _MOST_REQUESTS + 1])
        steps = Operation.objects.filter(plan__isnull=False, created_at__gte=timezone.now() - _PERIOD)
        self._tools = {tool for _, tool in (*self._calls, *self._waiting)}
        self._tools |= set(steps.values_list("tool", flat=True).distinct()) if SUBMIT_PLAN in self._tools else set()

    def _state(self) -> _State:
        people = {actor.email: actor for actor in actors()} if self._tools else {}
        return _State(Catalog(Tenant.objects.get(slug=current_tenant()), only=self._tools), people)

    def impact(self) -> Impact:
        with tenant_scope(self._tenant):
            return self._measure(self._impact)

    def _measure(self, impact: Impact) -> Impact:
        impact.has_all_requests = len(self._waiting) <= _MOST_REQUESTS
        waiting = store.operations().filter(status=Status.PENDING).defer("approval__object_state")
        keys = [key for key, _ in self._waiting[:_MOST_REQUESTS]]
        impact.voided_ids = [
            operation.pk
            for operation in chain.from_iterable(sizes.batches(waiting, keys, ["arguments", "approval__request"]))
            if not _is_valid(operation, self._after) and _is_valid(operation, self._before)
        ]
        shown = Operation.objects.filter(pk__in=impact.voided_ids[:_SHOWN]).order_by("-created_at")
        impact.shown = list(shown.select_related("actor").only("tenant", "effect", "actor__email"))
        impact.has_all_calls, deadline = len(self._calls) <= _MOST_CALLS, time.monotonic() + _SECONDS
        for event in chain.from_iterable(reading.with_data([key for key, _ in self._calls[:_MOST_CALLS]])):
            if time.monotonic() > deadline:
                impact.has_all_calls = False
                break
            for tool, arguments in _calls_in(event):
                impact.calls += 1
                self._replay(event, tool, arguments)
        return impact

    def _replay(self, event: Event, name: str, arguments: JSON) -> None:
        if (name, event.actor, event.client) not in self._is_affected:
            old, new = (state.governing(event, name) for state in (self._before, self._after))
            self._is_affected[name, event.actor, event.client] = old != new
        if not self._is_affected[name, event.actor, event.client]:
            return
        before, after = (state.replay(event, name, arguments) for state in (self._before, self._after))
        if before is None:
            return
        if after is None:
            self._impact.differences["find their tool out of reach", name] += 1
            return
        was, now = self._before.outcome(event, before), self._after.outcome(event, after)
        # Where the old rules leave it open, the log has what they said at the time, though not for each step of a plan.
        if was is None and event.subject == name and event.data["rule"]:
            was = self._before.in_words(event, Verdict.from_json(event.data["rule"]))
        if not (was and now):
            self._impact.not_replayed += bool(looser(before, after) or looser(after, before))
        elif now != was:
            self._impact.differences[now, name] += 1


def _calls_in(event: Event) -> Iterator[tuple[str, JSON]]:
    """Those that reached the rules. A plan is its steps."""
    data = event.data or {}
    if data.get("replayed") or data.get("rule") is None:
        return
    if data.get("is_plan"):
        yield from ((step["tool"], step["arguments"]) for step in data["arguments"]["steps"])
    else:
        yield event.subject, data["arguments"]


def _is_unknown(tool: CompiledTool, condition: Condition) -> bool:
    """The log holds neither an object's state nor a masked value."""
    masked = {place[0] for place in tool.secret_places}
    reads_masked = any(masked.intersection(path[1:2] or masked) for path in condition.paths if path[0] == "args")
    return reads_masked or (tool.rules_read_object and "object" in condition.reads)


def _is_valid(operation: Operation, state: _State) -> bool:
    with suppress(NoLongerValid):
        actor = state.people.get(operation.actor.email)
        return bool(actor and require_allowed(operation, actor, state.catalog))
    return False

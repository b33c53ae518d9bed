"""Applying a tool's rules to a call."""

import time
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from typing import Any

from django.utils import timezone

from catalog.policy.comparison import Cases
from catalog.policy.conditions import Condition, ConditionError, parts_read
from catalog.policy.policies import Governance, ToolFacts
from catalog.policy.rules import Rule
from catalog.policy.verdicts import Match, Verdict
from foundation.text.jsontext import JSON
from tenants.actors import Actor

_MAX_CPU_SECONDS = 0.25
_MOST_REMEMBERED = 200


def actor_variable(email: str, roles: Iterable[str], groups: Iterable[str]) -> JSON:
    return {"email": email, "roles": sorted(roles), "groups": sorted(groups)}


class Rules:
    """All the rules of one tool, compiled."""

    def __init__(self, governance: Governance, tool: ToolFacts, schema: JSON) -> None:
        self._lists = [
            [(Condition(match.rule.when, schema) if match.rule.when else None, match) for match in matches]
            for matches in governance.lists
        ]
        self.conditions = [condition for rules in self._lists for condition, _ in rules if condition]
        # The variables that any condition reads.
        self.reads = {name for condition in self.conditions for name in condition.reads}
        self._tool, self._default = tool.variable, Verdict((governance.default,))
        self._verdicts: dict[tuple[int, ...], Verdict] = {}

    def decide(
        self, arguments: JSON, actor: Actor, client_id: str, *, state: Any = None, at: datetime | None = None
    ) -> Verdict:
        """`state` is the object that the call would change, if it was read. `at` is the time, if that is not now."""
        if not self._lists:
            return self._default
        variables = self._variables(arguments, actor, client_id, state, at)
        deadline = time.thread_time() + _MAX_CPU_SECONDS if len(self.conditions) > 1 else None
        matches = [match for rules in self._lists if (match := _first_match(rules, variables, deadline))]
        if not matches:
            return self._default
        if any(match.error for match in matches) or len(self._verdicts) > _MOST_REMEMBERED:
            return Verdict.of(matches)
        key = tuple(map(id, matches))
        return self._verdicts.get(key) or self._verdicts.setdefault(key, Verdict.of(matches))

    def cases(
        self, arguments: JSON, actor: Actor, client_id: str, at: datetime, is_unknown: Callable[[Condition], bool]
    ) -> Cases:
        """For a past call, when what some conditions read is no longer known."""
        variables, lists = self._variables(arguments, actor, client_id, None, at), []
        for rules in self._lists:
            kept: list[tuple[Hashable, Match]] = []
            for condition, match in rules:
                if condition and is_unknown(condition):
                    kept.append((match.rule.when, match))
                elif found := _first_match([(condition, match)], variables, None):
                    kept.append((None, found))
                    break
            lists.append(tuple(kept))
        return Cases(tuple(lists), self._default.deciding[0])

    def _variables(self, arguments: JSON, actor: Actor, client_id: str, state: Any, at: datetime | None) -> JSON:
        variables: JSON = {"args": arguments, "tool": self._tool, "client": {"id": client_id}}
        variables["object"] = {} if state is None else state
        if "actor" in self.reads:
            variables["actor"] = actor_variable(actor.email, actor.roles, actor.groups)
        if "now" in self.reads:
            variables["now"] = at or timezone.now()
        return variables

    def parts_of(self, state: Any) -> Any:
        """As much of the object as `decide` needs."""
        return parts_read(state, "object", self.conditions)


def _first_match(rules: list[tuple[Condition | None, Match]], variables: JSON, deadline: float | None) -> Match | None:
    for condition, match in rules:
        try:
            if condition and deadline and time.thread_time() > deadline:
                raise ConditionError("the rules before it used up the budget")
            if condition is None or condition.holds(variables):
                return match
        except ConditionError as error:
            return Match(Rule(when=match.rule.when, then="deny"), match.number, match.policy, str(error))
    return None

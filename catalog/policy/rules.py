"""What happens to a call. The first matching rule decides."""

import time
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from catalog.formats.specs import Line, Name, Spec, duration
from catalog.policy.conditions import Condition, ConditionError
from foundation.text.durations import parse_duration
from foundation.text.jsontext import JSON
from tenants.actors import Actor
from tenants.models import EVERYONE

_MAX_CPU_SECONDS = 0.25
MAX_EXPIRY = "7d"
Expiry = Annotated[str, duration("1s", MAX_EXPIRY)]


class Rule(Spec):
    when: str = ""
    then: Literal["allow", "confirm", "approve", "deny"]
    approvers: Name = EVERYONE
    quorum: int = Field(default=1, ge=1, le=10)
    expires: Expiry = "1h"
    require_reason: bool = False
    message: Line = ""

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        options = {"approvers", "quorum"} if self.then != "approve" else set()
        options |= set() if self.waits else {"expires", "require_reason"}
        if unused := sorted(options & self.document().keys()):
            raise ValueError(f"{' and '.join(unused)} cannot be used with `then: {self.then}`")
        return self

    @property
    def waits(self) -> bool:
        return self.then in ("confirm", "approve")

    @property
    def lifetime(self) -> timedelta:
        return parse_duration(self.expires)


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    # The rule's position from 1, or None for the default.
    number: int | None
    error: str = ""

    def as_json(self) -> JSON:
        return dict(self._json)

    @cached_property
    def _json(self) -> JSON:
        error = {"error": self.error} if self.error else {}
        return {"number": self.number, **self.rule.document(), **error}

    @property
    def refusal(self) -> str:
        if self.error:
            return f"Rule {self.number} could not be evaluated ({self.error}), so the call is denied."
        return f"Rule {self.number} denies this call. {self.rule.message}".strip()


_DEFAULT_FOR_READS = Verdict(Rule(then="allow"), None)
_DEFAULT_FOR_WRITES = Verdict(Rule(then="approve"), None)


class Policy:
    def __init__(self, rules: list[JSON], schema: JSON, *, write: bool) -> None:
        parsed = [Rule.model_validate(rule) for rule in rules]
        self._rules = [(Condition(r.when, schema) if r.when else None, Verdict(r, n)) for n, r in enumerate(parsed, 1)]
        self._reads_actor = any(condition and "actor" in condition.reads for condition, _ in self._rules)
        self._default = _DEFAULT_FOR_WRITES if write else _DEFAULT_FOR_READS

    def decide(self, arguments: JSON, actor: Actor) -> Verdict:
        started = time.thread_time() if len(self._rules) > 1 else None
        variables = {"args": arguments}
        if self._reads_actor:
            variables["actor"] = {"email": actor.email, "roles": sorted(actor.roles), "groups": sorted(actor.groups)}
        for condition, verdict in self._rules:
            try:
                if condition and started and time.thread_time() - started > _MAX_CPU_SECONDS:
                    raise ConditionError("the rules before it used up the budget")
                if condition is None or condition.holds(variables):
                    return verdict
            except ConditionError as error:
                return Verdict(Rule(when=verdict.rule.when, then="deny"), verdict.number, str(error))
        return self._default

"""A rule, as an admin writes it for a tool or a policy."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from catalog.formats.specs import Line, Name, Spec, duration
from foundation.text.durations import parse_duration
from tenants.models import EVERYONE

MAX_EXPIRY = "7d"
Expiry = Annotated[str, duration("1s", MAX_EXPIRY)]

# From the least strict to the strictest.
_ACTIONS = ("allow", "confirm", "approve", "deny")


class Escalation(Spec):
    after: Expiry
    to: Name

    @property
    def delay(self) -> timedelta:
        return parse_duration(self.after)


class Rule(Spec):
    when: str = ""
    then: Literal["allow", "confirm", "approve", "deny"]
    # Left out, it is the owner of the tool's connection, or else everyone.
    approvers: Name | None = None
    quorum: int = Field(default=1, ge=1, le=10)
    expires: Expiry = "1h"
    require_reason: bool = False
    break_glass: Name | None = None
    escalate: Escalation | None = None
    message: Line = ""

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        options = {"approvers", "quorum", "break_glass", "escalate"} if self.then != "approve" else set()
        options |= set() if self.waits else {"expires", "require_reason"}
        if unused := sorted(options & self.document().keys()):
            raise ValueError(f"{' and '.join(unused)} cannot be used with `then: {self.then}`")
        if self.escalate and self.escalate.delay >= self.lifetime:
            raise ValueError(f"the request would expire after {self.expires}, before it escalates")
        return self

    @property
    def waits(self) -> bool:
        return self.then in ("confirm", "approve")

    @property
    def strictness(self) -> int:
        return _ACTIONS.index(self.then)

    @property
    def lifetime(self) -> timedelta:
        return parse_duration(self.expires)

    @property
    def group(self) -> str:
        return self.approvers or EVERYONE

    @property
    def named_groups(self) -> dict[tuple[str, ...], str]:
        """By their place in the rule."""
        named = {
            ("approvers",): self.approvers,
            ("break_glass",): self.break_glass,
            ("escalate", "to"): self.escalate and self.escalate.to,
        }
        return {place: group for place, group in named.items() if group}

    def with_owner(self, owner: str) -> "Rule":
        """With its default approvers filled in. Everyone has one spelling, so that equal rules compare equal."""
        group = self.approvers or owner if self.then == "approve" else None
        return self.model_copy(update={"approvers": group if group and group != EVERYONE else None})

    def implies(self, other: "Rule") -> bool:
        """For two `approve` rules: whoever can get a write past this one could also get it past the other."""
        escalates_no_sooner = self.escalate is None or (
            other.escalate is not None
            and self.escalate.to == other.escalate.to
            and self.escalate.delay >= other.escalate.delay
        )
        has_no_other_approvers = other.group == EVERYONE or (self.group == other.group and escalates_no_sooner)
        breaks_no_easier = self.break_glass is None or other.break_glass in (self.break_glass, EVERYONE)
        return self.quorum >= other.quorum and has_no_other_approvers and breaks_no_easier

"""What the rules say about one call, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from catalog.policy.rules import Rule
from foundation.text.jsontext import JSON

_NOT_IN_A_RULE = ("number", "policy", "error", "also", "overruled")


@dataclass(frozen=True)
class Match:
    """The first matching rule of a tool or of a policy."""

    rule: Rule
    # The rule's position from 1, or None for the default.
    number: int | None = None
    policy: str = ""
    error: str = ""

    @classmethod
    def from_json(cls, stored: JSON) -> "Match":
        rule = Rule.model_validate({key: value for key, value in stored.items() if key not in _NOT_IN_A_RULE})
        return cls(rule, stored.get("number"), stored.get("policy", ""), stored.get("error", ""))

    def as_json(self) -> JSON:
        details = {"policy": self.policy, "error": self.error}
        return {"number": self.number, **self.rule.document(), **{k: v for k, v in details.items() if v}}

    @property
    def source(self) -> str:
        if self.number is None:
            return "The default"
        return f"Rule {self.number} of the policy {self.policy}" if self.policy else f"Rule {self.number}"


@dataclass(frozen=True)
class Verdict:
    # The strictest matches, all of which must be met, and the others.
    deciding: tuple[Match, ...]
    overruled: tuple[Match, ...] = ()

    @classmethod
    def of(cls, matches: Iterable[Match]) -> "Verdict":
        ordered = sorted(dict.fromkeys(matches), key=lambda match: (-match.rule.strictness, -match.rule.quorum))
        count = sum(match.rule.then == ordered[0].rule.then for match in ordered)
        return cls(tuple(ordered[:count]), tuple(ordered[count:]))

    @classmethod
    def from_json(cls, stored: JSON) -> "Verdict":
        deciding, overruled = [stored, *stored.get("also", ())], stored.get("overruled", ())
        return cls(tuple(map(Match.from_json, deciding)), tuple(map(Match.from_json, overruled)))

    def as_json(self) -> JSON:
        """The first deciding match, with any others under `also` and `overruled`."""
        return dict(self._json)

    @cached_property
    def _json(self) -> JSON:
        others = {"also": self.deciding[1:], "overruled": self.overruled}
        return self.deciding[0].as_json() | {key: [m.as_json() for m in some] for key, some in others.items() if some}

    @property
    def then(self) -> str:
        return self.deciding[0].rule.then

    @property
    def waits(self) -> bool:
        return self.deciding[0].rule.waits

    @property
    def error(self) -> str:
        return self.deciding[0].error

    @property
    def lifetime(self) -> timedelta:
        return min(match.rule.lifetime for match in self.deciding)

    @property
    def requires_reason(self) -> bool:
        return any(match.rule.require_reason for match in (*self.deciding, *self.overruled))

    @cached_property
    def needs(self) -> list[Rule]:
        """The `approve` rules that people must meet, less any that another already implies."""
        needs: list[Rule] = []
        for rule in (match.rule for match in self.deciding if match.rule.then == "approve"):
            if not any(_stands_for(kept, rule) for kept in needs):
                needs = [*(kept for kept in needs if not _stands_for(rule, kept)), rule]
        return needs

    @property
    def glass_groups(self) -> list[str]:
        """The groups that a requester must be in to break the glass. Empty unless every need allows that."""
        groups = {need.break_glass or "" for need in self.needs}
        return sorted(groups) if all(groups) else []

    def implies(self, other: "Verdict") -> bool:
        """Whether it is at least as strict: it takes all the people that the other takes."""
        if self.then == other.then == "approve":
            return all(any(mine.implies(theirs) for mine in self.needs) for theirs in other.needs)
        return self.deciding[0].rule.strictness >= other.deciding[0].rule.strictness

    def asks_as(self, earlier: "Verdict") -> bool:
        """Whether a request that was made under the earlier verdict is right for this one, whichever rules gave it."""
        has_no_more_terms = self.lifetime >= earlier.lifetime and (earlier.requires_reason or not self.requires_reason)
        return self.implies(earlier) and earlier.implies(self) and (has_no_more_terms or not self.waits)

    @property
    def refusal(self) -> str:
        match = self.deciding[0]
        if match.error:
            return f"{match.source} could not be evaluated ({match.error}), so the call is denied."
        return f"{match.source} denies this call. {match.rule.message}".strip()

    @property
    def in_words(self) -> str:
        """What it takes for the call to run, such as "2 approvers in the group sre"."""
        if self.needs:
            return " and ".join(map(approvers_in_words, self.needs))
        return {"allow": "no approval", "confirm": "the requester's confirmation", "deny": "a denial"}[self.then]


def approvers_in_words(rule: Rule) -> str:
    group = f" in the group {rule.approvers}" if rule.approvers else ""
    return f"{rule.quorum} approvers{group}" if rule.quorum > 1 else f"an approver{group}"


def _stands_for(rule: Rule, other: Rule) -> bool:
    """The other's escalation is still worth making, unless this one makes it too."""
    return rule.implies(other) and other.escalate in (None, rule.escalate)

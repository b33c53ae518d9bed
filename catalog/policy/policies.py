"""Which rules govern a tool: its own, and those of each policy that matches it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from catalog.formats.specs import Name, Spec
from catalog.policy.rules import Rule
from catalog.policy.verdicts import Match, Verdict
from foundation.text.jsontext import JSON

_Names = Annotated[list[Name], Field(min_length=1, max_length=5000)] | None


class ToolFacts(NamedTuple):
    """What policies and conditions know about a tool."""

    name: str = ""
    kind: str = "write"
    connection: str = ""
    method: str = ""
    owner: str = ""
    toolsets: frozenset[str] = frozenset()

    @property
    def variable(self) -> JSON:
        return {"name": self.name, "kind": self.kind, "connection": self.connection, "method": self.method}


class Selector(Spec):
    """A policy's `match`. A tool must fit every key that is given, and any one name under each."""

    connections: _Names = None
    toolsets: _Names = None
    tools: _Names = None
    kind: Literal["read", "write"] | None = None

    def fits(self, tool: ToolFacts) -> bool:
        return (
            self.kind in (None, tool.kind)
            and (self.connections is None or tool.connection in self.connections)
            and (self.toolsets is None or not tool.toolsets.isdisjoint(self.toolsets))
            and (self.tools is None or tool.name in self.tools)
        )


@dataclass(frozen=True, eq=False)
class SharedPolicy:
    name: str
    selector: Selector
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, name: str, match: JSON, rules: list[JSON]) -> "SharedPolicy":
        return cls(name, Selector.model_validate(match), tuple(map(Rule.model_validate, rules)))


# The rules of one tool or one policy, in order. The first whose condition holds is its match.
RuleList = tuple[Match, ...]


class Governance(NamedTuple):
    lists: tuple[RuleList, ...]
    # It applies if no list has a match.
    default: Match

    @property
    def in_words(self) -> list[str]:
        """A line for each rule, and for the default if that can apply."""
        matches = [match for matches in self.lists for match in matches]
        matches += [self.default] * all(match.rule.when for match in matches)
        return [_in_words(match) for match in matches]


def _in_words(match: Match) -> str:
    rule, when = match.rule, f", when {match.rule.when}" * bool(match.rule.when)
    glass = f", unless {rule.break_glass} breaks the glass" * bool(rule.break_glass)
    return f"{match.source}{when}: {Verdict((match,)).in_words}{glass}"


def governance_of(tool: ToolFacts, own: list[JSON], policies: Iterable[SharedPolicy]) -> Governance:
    lists = [_rule_list("", tuple(map(Rule.model_validate, own)), "write", tool.owner)] if own else []
    lists += [_rule_list(p.name, p.rules, tool.kind, tool.owner) for p in policies if p.selector.fits(tool)]
    return Governance(tuple(filter(None, lists)), _default(tool.kind, tool.owner))


@lru_cache(maxsize=1024)
def _default(kind: str, owner: str) -> Match:
    return Match(Rule(then="approve").with_owner(owner) if kind == "write" else Rule(then="allow"))


@lru_cache(maxsize=4096)
def _rule_list(policy: str, rules: tuple[Rule, ...], kind: str, owner: str) -> RuleList:
    if kind == "read":
        # A read cannot wait, so only a denial changes anything for it.
        last = max((number for number, rule in enumerate(rules, 1) if rule.then == "deny"), default=0)
        rules = tuple(Rule(when=rule.when, then="allow") if rule.waits else rule for rule in rules[:last])
    return tuple(Match(rule.with_owner(owner), number, policy) for number, rule in enumerate(rules, 1))

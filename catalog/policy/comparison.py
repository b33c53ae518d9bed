"""Whether one set of rules lets any call through more easily than another.

Conditions are not solved. Each may be true or false, and every combination is tried. Two conditions are taken to agree
only if they are the same text about the same things, so a reworded one counts as a loosening if it could be one.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

from catalog.policy.conditions import Condition, ConditionError
from catalog.policy.policies import Governance
from catalog.policy.rules import Rule
from catalog.policy.verdicts import Match, Verdict
from foundation.text.jsontext import JSON

_MOST_CASES = 2000
_NOTHING = Match(Rule(then="allow"))


class Cases(NamedTuple):
    """Rules whose conditions are replaced by names for what is still unknown. None names what is always true."""

    lists: tuple[tuple[tuple[Hashable, Match], ...], ...]
    default: Match


@lru_cache(maxsize=2048)
def condition(source: str) -> Condition:
    return Condition(source)


def cases_of(governance: Governance, known: JSON, name: Callable[[str], Hashable] = str) -> Cases:
    """`known` has the variables whose values are known. `name` gives equal names to conditions that must agree."""
    lists = []
    for matches in governance.lists:
        kept: list[tuple[Hashable, Match]] = []
        for match in matches:
            holds = _holds(match.rule.when, known)
            if holds is not False:
                kept.append((None if holds else name(match.rule.when), match))
            if holds:
                break
        lists.append(tuple(kept))
    return Cases(tuple(lists), governance.default)


def _holds(source: str, known: JSON) -> bool | None:
    if not source:
        return True
    if condition(source).reads.isdisjoint(known):
        return None
    try:
        # CEL's && and || give a value whenever one side settles it, even if the other reads what is not known.
        return condition(source).holds(known)
    except ConditionError:
        return None


@lru_cache(maxsize=4096)
def looser(new: Cases, old: Cases) -> str:
    """How a call could get through with fewer people, in words. Empty if none could."""
    # Rules that both sides have can only add the same to each. So if the rest is no looser, whether the default
    # applies or those rules have replaced it, neither is the whole.
    added, removed = (
        tuple(rules for rules in one.lists if rules not in other.lists) for one, other in ((new, old), (old, new))
    )
    defaults = (new.default, old.default), (_NOTHING, _NOTHING)
    if not any(_search(Cases(added, now), Cases(removed, was)) for now, was in defaults):
        return ""
    return _search(new, old)


def _search(new: Cases, old: Cases) -> str:
    open_cases: list[dict[Hashable, bool]] = [] if new == old else [{}]
    for _ in range(_MOST_CASES):
        if not open_cases:
            return ""
        truth = open_cases.pop()
        before, after = _verdict(old, truth), _verdict(new, truth)
        if not (isinstance(before, Verdict) and isinstance(after, Verdict)):
            unknown = after if isinstance(before, Verdict) else before
            open_cases += [truth | {unknown: False}, truth | {unknown: True}]
        elif not after.implies(before):
            return f"could run with {_takes(after)}, in place of {_takes(before)}"
    return "has too many conditions to show that it stays as strict"


@lru_cache(maxsize=4096)
def certain_verdict(cases: Cases) -> Verdict | None:
    """The verdict, if what is unknown makes no difference to what it asks for."""
    names = {name for rules in cases.lists for name, _ in rules}
    one = _verdict(cases, dict.fromkeys(names, False))
    assert isinstance(one, Verdict)
    fixed = Cases(tuple(((None, match),) for match in one.deciding), cases.default)
    return None if looser(cases, fixed) or looser(fixed, cases) else one


def _verdict(cases: Cases, truth: dict[Hashable, bool]) -> Verdict | Hashable:
    """The verdict, or the name of a condition that it depends on and that has no value yet."""
    matches = []
    for rules in cases.lists:
        for name, match in rules:
            if name is not None and name not in truth:
                return name
            if name is None or truth[name]:
                matches.append(match)
                break
        if matches and matches[-1].rule.then == "deny":
            break
    return Verdict.of(matches or [cases.default])


def _takes(verdict: Verdict) -> str:
    words = verdict.in_words
    if later := sorted(
        {
            f"{need.escalate.to} after {need.escalate.after}"
            for need in verdict.needs
            if need.escalate and need.escalate.to != need.group
        }
    ):
        words += f" or in {', '.join(later)}"
    if verdict.glass_groups:
        words += f" or glass broken by {' and '.join(verdict.glass_groups)}"
    return words

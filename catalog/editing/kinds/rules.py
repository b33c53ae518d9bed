"""Checks that a tool's rules and a policy's rules share."""

from collections.abc import Sequence

from catalog.editing.kinds.base import require_group
from catalog.formats.specs import place
from catalog.policy.conditions import check_condition
from catalog.policy.rules import Rule
from foundation.problems import Invalid
from foundation.text.jsontext import JSON


def check_rules(rules: Sequence[Rule], schema: JSON | None, *, for_reads: bool) -> None:
    for index, rule in enumerate(rules):
        if rule.waits and for_reads:
            raise Invalid.at("rules", index, "then", message="a read can be allowed or denied; only a write can wait")
        if rule.when:
            with place("rules", index, "when"):
                check_condition(rule.when, schema)
        elif index < len(rules) - 1:
            raise Invalid.at("rules", index + 1, message="this rule is never reached: the one before it has no `when`")
        for where, group in rule.named_groups.items():
            require_group(group, "rules", index, *where)


def groups_in(rules: Sequence[Rule]) -> list[str]:
    return [group for rule in rules for group in rule.named_groups.values()]

from contextlib import suppress

from pydantic import Field

from catalog.compiled.tools import facts_of, input_schema_of
from catalog.editing.kinds.base import Author, Kind, look_up
from catalog.editing.kinds.rules import check_rules, groups_in
from catalog.formats.specs import Name, Paragraph, Spec
from catalog.models import Policy, Tool, Toolset
from catalog.policy.conditions import arguments_in
from catalog.policy.policies import Selector
from catalog.policy.rules import Rule
from connectors.models import Connection
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON

_MOST_POLICIES = 200


class PolicySpec(Spec):
    name: Name
    description: Paragraph = ""
    match: Selector = Selector()
    rules: list[Rule] = Field(min_length=1, max_length=50)


class PolicyKind(Kind[Policy, PolicySpec]):
    name = "policy"
    columns = ("name", "description", "match", "rules")
    model = Policy
    spec = PolicySpec

    @property
    def section(self) -> str:
        return "policies"

    def references(self, row: Policy) -> JSON:
        return {"match": row.match or None}

    def required_groups(self, spec: PolicySpec) -> list[str]:
        return groups_in(spec.rules)

    def store(self, row: Policy, spec: PolicySpec, by: Author) -> None:
        if row.pk is None and Policy.objects.count() >= _MOST_POLICIES:
            raise Refused(f"A tenant can have {_MOST_POLICIES} policies at most.")
        look_up(Connection, "name", spec.match.connections or [], "match", "connections")
        look_up(Toolset, "name", spec.match.toolsets or [], "match", "toolsets")
        look_up(Tool, "name", spec.match.tools or [], "match", "tools")
        check_rules(spec.rules, None, for_reads=spec.match.kind == "read")
        _check_arguments(spec)
        self.assign(row, spec)
        row.match = spec.match.document()
        row.save()


def _check_arguments(spec: PolicySpec) -> None:
    """A name that no matched tool has is a misspelling, unless the condition tests for it."""
    unknown = {
        name: index
        for index, rule in enumerate(spec.rules)
        for name in arguments_in(rule.when)
        if f"has(args.{name})" not in rule.when.replace(" ", "")
    }
    holders, is_matched = Toolset.holders() if unknown else {}, False
    for row in Tool.objects.select_related("tenant", "connection").iterator() if unknown else ():
        if spec.match.fits(facts_of(row, is_write=row.kind == Tool.Kind.WRITE, toolsets=holders.get(row.name, ()))):
            is_matched = True
            with suppress(ValueError):
                known = input_schema_of(row).get("properties", {})
                unknown = {name: index for name, index in unknown.items() if name not in known}
            if not unknown:
                return
    for name, index in unknown.items() if is_matched else ():
        message = f"no tool that this policy matches has an argument {name!r}; if one may, test has(args.{name}) first"
        raise Invalid.at("rules", index, "when", message=message)

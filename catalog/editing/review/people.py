"""Edits to people, and to how they sign in, that could let a write happen with fewer of them."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import product

from catalog.editing.changes import Change
from catalog.editing.kinds import IDENTITY_PROVIDERS, MEMBERS, SERVICE_ACCOUNTS
from catalog.editing.kinds.identity import service_address
from catalog.editing.review.setups import Setup
from catalog.policy.comparison import cases_of, condition, looser
from catalog.policy.conditions import tests_only_named_values
from catalog.policy.evaluation import actor_variable
from catalog.policy.policies import Governance
from catalog.policy.rules import Rule
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Role

KINDS = {kind.name for kind in (MEMBERS, SERVICE_ACCOUNTS, IDENTITY_PROVIDERS)}


def _as_actor(document: JSON) -> JSON:
    email = document.get("email") or service_address(document["name"])
    return actor_variable(email, document.get("roles", ()), {EVERYONE, *document.get("groups", ())})


class PeopleReview:
    def __init__(self, setup: Setup, changes: list[Change], author: JSON | None) -> None:
        """`author` is the document of whoever edits, as it was before."""
        self._setup, self._author = setup, author
        self._changes = [change for change in changes if change.kind in KINDS and change.after]

    def findings(self) -> Iterator[tuple[str, str]]:
        """The key of an item, and a sentence."""
        for change in self._changes:
            if change.kind == IDENTITY_PROVIDERS.name:
                yield (
                    "",
                    f"The identity provider {change.key} is {change.action}, and it decides who can sign in as whom.",
                )
            else:
                yield from (
                    (change.key, words) for words in self._of_person(change.key, change.before, change.after or {})
                )

    def _of_person(self, name: str, before: JSON | None, after: JSON) -> Iterator[str]:
        # All that someone has is looked at when they come back.
        if after.get("deactivated"):
            return
        if before and before.get("deactivated"):
            yield from dict.fromkeys(
                words for was in (None, before | {"deactivated": False}) for words in self._of_person(name, was, after)
            )
            return
        # A service account's new owner gets its credentials, which is as good as a new account.
        before = before if before and before.get("owner") == after.get("owner") else None
        roles, groups = (set(after.get(key, ())).difference((before or {}).get(key, ())) for key in ("roles", "groups"))
        for role in sorted(roles & {Role.ADMIN, Role.APPROVER}):
            yield f"{name} becomes an {role}."
        for group in sorted(groups):
            if Role.APPROVER in after.get("roles", ()) and group in self._deciding_groups:
                yield f"{name} could approve for the group {group}."
            if "owner" not in after and any(rule.break_glass == group for rule in self._rules):
                yield f"{name} could break the glass as a member of {group}."
        # A new account may be the author's own, so it must get no further than the author, or than a plain member.
        others = [before] if before else [{"email": "someone@example.invalid"}, *filter(None, [self._author])]
        for other in others:
            if how := self._by_conditions(_as_actor(other), _as_actor(after)):
                yield f"For {name}, {how}."
                break

    def _by_conditions(self, old: JSON, new: JSON) -> str:
        differences = {value for key in ("roles", "groups") for value in {*old[key]} ^ {*new[key]}}

        def naming(side: str) -> Callable[[str], Hashable]:
            def name(source: str) -> Hashable:
                paths = [path[1:] for path in condition(source).paths if path[0] == "actor"]
                differs = any(not path or old.get(str(path[0])) != new.get(str(path[0])) for path in paths)
                is_unaffected = not differs or tests_only_named_values(source, but=differences)
                return source, "" if is_unaffected else side

            return name

        for tool, governance in self._governed_by_actor:
            was, now = (
                cases_of(governance, {"actor": who}, naming(side)) for who, side in ((old, "old"), (new, "new"))
            )
            if how := looser(now, was):
                return f"{tool} {how}"
        return ""

    @cached_property
    def _governed_by_actor(self) -> list[tuple[str, Governance]]:
        """One write for each set of rules that reads the actor."""
        if not any("actor" in rule.when for rule in self._rules):
            return []
        setup = self._setup
        places = product(("", *setup.connections), ("", *sorted(setup.matched_toolsets)))
        distinct = {setup.for_later_write(*place): "a write that is added later" for place in places}
        distinct |= {setup.governance(tool): tool["name"] for tool in setup.writes_ever}
        return [
            (tool, governance)
            for governance, tool in distinct.items()
            if any("actor" in match.rule.when for matches in governance.lists for match in matches)
        ]

    @cached_property
    def _rules(self) -> list[Rule]:
        own = [Rule.model_validate(rule) for tool in self._setup.writes_ever for rule in tool.get("rules", ())]
        return [*own, *(rule for policy in self._setup.policies for rule in policy.rules)]

    @cached_property
    def _deciding_groups(self) -> set[str | None]:
        owners = {connection.get("owner") for connection in self._setup.connections.values()}
        escalations = {rule.escalate.to for rule in self._rules if rule.escalate}
        return owners | escalations | {rule.approvers for rule in self._rules}

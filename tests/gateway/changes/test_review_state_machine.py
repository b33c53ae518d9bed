"""In any order of events, a tool's quorum goes down only by a second admin's approval of that very change."""

from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from approvals import decisions
from catalog.editing.editor import NeedsReview, editing
from catalog.editing.kinds import TOOLS
from catalog.editing.kinds.base import Author
from foundation.problems import Refused
from gateway.changes import reviews
from tests.support.upstream import Deploys
from tests.support.world import World

ADMINS = st.sampled_from(["ana", "gil"])
applied = []


class Reviews(RuleBasedStateMachine):
    @initialize()
    def set_up(self):
        self.world, self.quorum, self.edits, self.changes = World(Deploys()), 5, 0, []
        self.world.put("member", {"email": self.world.email("gil"), "roles": ["admin"]})
        self.world.rules({"then": "approve", "quorum": self.quorum})

    @rule(name=ADMINS, quorum=st.integers(2, 6))
    def edit(self, name, quorum):
        document = self.world.document("tool", "rollback") | {"rules": [{"then": "approve", "quorum": quorum}]}
        with self.world.scope():
            try:
                with editing(Author(self.world.email(name), "api")) as editor:
                    editor.put(TOOLS, document)
            except NeedsReview as held:
                approval = reviews.propose(held, self.world.actor(name))
                if all(change["approval"] != approval for change in self.changes):
                    self.changes.append({"approval": approval, "by": name, "quorum": quorum, "at": self.edits})
                assert quorum < self.quorum
            else:
                assert quorum >= self.quorum
                self.quorum, self.edits = quorum, self.edits + (quorum != self.quorum)

    @rule(name=ADMINS, which=st.integers(0, 3), approve=st.sampled_from([True, True, False]))
    def decide(self, name, which, approve):
        for change in self.changes[::-1][which % max(1, len(self.changes)) :][:1]:
            approval, actor = change["approval"], self.world.actor(name)
            with self.world.scope(), suppress(Refused):
                decisions.decide(
                    reviews.CHANGE, approval.pk, actor=actor, approve=approve, comment="", digest=approval.digest
                )
            if name != change["by"] and change["at"] == self.edits:
                change["at"] = None
                if approve:
                    self.quorum, self.edits = change["quorum"], self.edits + 1
                    applied.append(approval)

    @invariant()
    def holds(self):
        assert self.world.document("tool", "rollback")["rules"][0]["quorum"] == self.quorum

    def teardown(self):
        if hasattr(self, "world"):
            self.world.upstream.stop()


def test_a_change_applies_once_and_only_to_what_it_was_made_for():
    run_state_machine_as_test(Reviews, settings=settings(max_examples=15, stateful_step_count=10))
    assert applied

"""An approval needs no operation. Here its subject is a door that opens."""

from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import transaction
from django.utils import timezone

from approvals import decisions, requests, subjects
from approvals.models import Approval
from catalog.policy.rules import Rule
from catalog.policy.verdicts import Match, Verdict
from foundation.problems import Refused
from tests.support.world import run_worker


class Door(subjects.Subject):
    name, state = "door", "shut"

    def summary(self, approval):
        return subjects.Summary(
            approval.request["by"], "door", "door/front", "Open the front door", "/doors/front", "open a door"
        )

    def recheck(self, key):
        pass

    @contextmanager
    def acting(self, key, actor, attempt):
        with transaction.atomic():
            yield Approval.objects.select_for_update().get(pk=key)

    @contextmanager
    def granting(self, approval):
        yield
        self.state = "open" if requests.spend(approval) else self.state

    def denied(self, approval, *, by, comment):
        self.state = f"locked by {by.email}"


@pytest.fixture
def door(acme):
    subjects.register(door := Door())
    rule, expiry = Rule(then="approve", approvers="sre", quorum=2), timezone.now() + timedelta(hours=1)
    with acme.scope(), transaction.atomic():
        request = {"by": acme.email("ben")}
        door.approval = requests.draft(
            door,
            uuid4(),
            requester=acme.actor("ben"),
            verdict=Verdict((Match(rule),)),
            request=request,
            expires_at=expiry,
        )
        requests.submit(door.approval)
    return door


def decide(world, door, name, approve=True):
    with world.scope():
        decisions.decide(
            door, door.approval.pk, actor=world.actor(name), approve=approve, comment="", digest=door.approval.digest
        )


def test_it_is_announced_listed_and_granted_by_a_quorum(acme, door, mailoutbox):
    run_worker()
    told = [message for message in mailoutbox if "/doors/front" in message.body]
    assert sorted(message.to[0] for message in told) == [acme.email("cho"), acme.email("eve")]
    for path in ("/admin/inbox/", "/admin/approvals/approval/"):
        assert 'href="/doors/front"' in acme.browser("cho").get(path).text
    [listed] = acme.api("cho").get(f"/api/v1/t/{acme.slug}/approvals/").json()["results"]
    assert (listed["id"], listed["operation"]) == (str(door.approval.pk), None)

    for name in ("ben", "fay"):
        with pytest.raises(Refused):
            decide(acme, door, name)
    decide(acme, door, "cho")
    assert door.state == "shut"
    decide(acme, door, "eve")
    assert door.state == "open"
    assert [event.target for event in acme.events("approval.decided")] == ["door/front"] * 2


def test_one_denial_ends_it(acme, door):
    decide(acme, door, "cho", approve=False)
    assert door.state == f"locked by {acme.email('cho')}"
    with pytest.raises(Refused, match="no longer open"):
        decide(acme, door, "eve")

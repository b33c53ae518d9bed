"""An approval binds tenant, actor, tool version, target, effect, object version and expiry."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Approval
from gateway.models import Operation
from incidents import samples
from incidents.models import Service
from tenants.models import User
from tests.support.host import operation, text
from tests.support.world import run_worker


@pytest.fixture
def approved(acme):
    asked = acme.ask(ticket_pin="pin-4821")
    assert acme.decide("cho", asked).status_code == 302
    return asked


def test_the_worker_runs_the_frozen_call_once_with_the_approved_version(acme, deploys, approved):
    assert deploys.writes == []
    run_worker()
    run_worker()
    assert [(w.json["release"], w.headers["If-Match"]) for w in deploys.writes] == [("v41", '"7"')]
    assert (acme.status(approved), acme.operation(approved).approval.status) == ("succeeded", "spent")


def deactivate(world, name):
    User.objects.filter(email=world.email(name)).update(is_active=False)


CHANGES = {
    "the object": lambda world: setattr(world.upstream, "version", 8),
    "the tool": lambda world: world.edit("tool", "rollback", effect="Other words."),
    "its rules": lambda world: world.rules({"then": "allow"}),
    "its connection": lambda world: world.edit("connection", "deploys", timeout="9s"),
    "its credential": lambda world: world.edit("connection", "deploys", auth={"type": "bearer", "secret": "another"}),
    "the version reader": lambda world: world.edit("tool", "get_service", target="other"),
    "the tool withdrawn": lambda world: world.edit("toolset", "oncall", tools=[]),
    "the tool made anew": lambda world: (
        d := world.document("tool", "rollback"),
        world.remove("tool", "rollback"),
        world.expose(d),
    ),
    "the requester removed": lambda world: world.remove("member", world.email("ben")),
    "the requester's group": lambda world: world.edit("member", world.email("ben"), groups=[]),
    "the requester deactivated": lambda world: deactivate(world, "ben"),
    "the approver removed": lambda world: world.remove("member", world.email("cho")),
    "the approver's role": lambda world: world.edit("member", world.email("cho"), roles=[]),
    "the approver's group": lambda world: world.edit("member", world.email("cho"), groups=[]),
    "the approver deactivated": lambda world: deactivate(world, "cho"),
    "the tenant suspended": lambda world: world.edit("tenant", world.slug, suspended=True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_approval_makes_it_stale(acme, deploys, approved, change):
    CHANGES[change](acme)
    run_worker()
    assert (acme.status(approved), deploys.writes) == ("stale", [])
    assert acme.events("operation.finished")[0].outcome == "stale"


def test_an_unrelated_edit_does_not(acme, approved):
    acme.edit("prompt", "incident_review", description="Other words.")
    acme.edit("runbook", "runbook://checkout", text="Other words.")
    run_worker()
    assert acme.status(approved) == "succeeded"


def test_an_edit_ends_a_waiting_request_without_anyone_looking(acme):
    asked = acme.ask()
    CHANGES["the tool"](acme)
    run_worker()
    assert (acme.status(asked), acme.operation(asked).approval.status) == ("stale", "stale")


def test_another_rule_applying_to_the_requester_makes_it_stale(acme, deploys):
    acme.rules({"when": '"contractors" in actor.groups', "then": "deny"}, {"then": "approve"})
    asked = acme.ask()
    acme.decide("cho", asked)
    acme.edit("member", acme.email("ben"), groups=["sre", "contractors"])
    run_worker()
    assert (acme.status(asked), deploys.writes) == ("stale", [])


def test_rights_are_checked_again_after_the_version_is_read(acme, deploys, approved):
    deploys.on_read = lambda request: (CHANGES["the approver removed"](acme), deploys.read(request))[1]
    run_worker()
    assert (acme.status(approved), deploys.writes) == ("stale", [])


def test_a_change_in_the_last_moment_is_caught_by_the_service(acme, deploys, approved):
    deploys.on_read = lambda request: (deploys.read(request), CHANGES["the object"](acme))[0]
    run_worker()
    assert (acme.status(approved), deploys.version) == ("stale", 8)


@pytest.mark.parametrize("column", ["arguments", "target", "object_version", "actor"])
def test_a_stored_operation_that_differs_from_what_was_shown_does_not_run(acme, deploys, approved, column):
    stored = acme.operation(approved)
    forged = {
        "arguments": stored.arguments | {"ticket_pin": "other"},
        "target": "x",
        "object_version": 8,
        "actor": acme.user("eve"),
    }
    with acme.scope():
        Operation.objects.update(**{column: forged[column]})
    run_worker()
    assert (acme.status(approved), deploys.writes) == ("stale", [])


def test_an_approval_that_expires_before_a_worker_comes_does_not_run(acme, deploys, approved):
    with acme.scope():
        Approval.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    run_worker()
    assert (acme.status(approved), deploys.writes) == ("expired", [])


def test_an_object_that_cannot_be_read_is_refused_before_anyone_is_asked(acme):
    result = acme.host().call("rollback", name="missing", release="v1", operation_key="k")
    assert (operation(result)["status"], operation(result)["approval_url"]) == ("failed", None)
    assert "HTTP 404" in text(result)


def test_a_brief_outage_of_the_reader_does_not_lose_an_approval(acme, deploys, approved):
    deploys.on_read = lambda request: (503, {})
    for _ in range(8):
        acme.make_due(approved)
        run_worker()
    assert (acme.status(approved), deploys.writes) == ("running", [])
    deploys.on_read = None
    acme.make_due(approved)
    run_worker()
    assert acme.status(approved) == "succeeded"


def test_the_version_can_be_an_etag_or_go_as_an_argument(acme, deploys):
    acme.accept_any_argument()
    reader = {"tool": "get_service", "arguments": {"name": "{{ name }}"}, "from": "request"}
    acme.edit("tool", "rollback", version=reader | {"pointer": "/version", "send_as": "expected"})
    acme.ask(name="sandbox", expected=999)
    acme.edit("tool", "rollback", version=reader | {"send_as": "If-Match"})
    acme.ask(name="sandbox")
    as_argument, as_etag = deploys.writes
    assert (as_argument.json["expected"], as_argument.headers["If-Match"]) == (7, None)
    assert as_etag.headers["If-Match"] == 'W/"tag-8"'


def test_a_deployment_in_the_meantime_voids_a_rollback_in_the_example_app(acme):
    acme.put("tool", {"name": "deployments", "python": "incidents.list_deployments"})
    version = {"tool": "deployments", "arguments": {"service": "{{ service }}"}, "pointer": "/version"}
    acme.expose({"name": "undo", "python": "incidents.rollback", "version": version | {"send_as": "expected_version"}})
    with acme.scope():
        samples.create("acme")
    releases = ("1.42.0", "1.41.2")
    call = {"service": "checkout", "object_version": "3"}
    asked = [operation(acme.host().call("undo", **call, release=r, operation_key=r))["id"] for r in releases]
    for one in asked:
        acme.decide("cho", one)
    run_worker()
    assert sorted(map(acme.status, asked)) == ["stale", "succeeded"]
    with acme.scope():
        assert Service.objects.get(name="checkout").version == 4

"""Two real instances with their workers, and writes counted at the upstream."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Approval
from gateway.models import Operation
from tests.support.host import FORMS, LEGACY, TASKS, http, operation
from tests.support.processes import Server
from tests.support.world import eventually, hidden_fields


@pytest.fixture(scope="module")
def instances():
    with Server() as first, Server("--server", "uvicorn") as second:
        yield [first.ready().url, second.ready().url]
    assert "Traceback" not in first.output + second.output


def at_once(*actions):
    barrier = threading.Barrier(len(actions))
    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(lambda action: (barrier.wait(), action())[1], actions))


def button(world, name, operation_id, instance, page=None, **form):
    """Open the page now, and return the click."""
    browser, page = world.browser(name, fresh=True), page or world.page(operation_id)
    fields = hidden_fields(browser.get(page))
    cookies = "; ".join(f"{key}={cookie.value}" for key, cookie in browser.cookies.items())
    return lambda: http.post(instance + page, data=fields | form, headers={"Cookie": cookies}).status_code


def outcome(world, operation_id):
    eventually(lambda: not world.operation(operation_id).is_open)
    assert len(world.events("operation.finished", operation=operation_id)) == 1
    sent = [write for write in world.upstream.writes if write.headers["Idempotency-Key"] == operation_id]
    return world.status(operation_id), len(sent)


@pytest.mark.parametrize("service", ["sandbox", "checkout"])
def test_fifty_calls_with_one_key_on_two_instances_make_one_write(acme, deploys, instances, service):
    hosts = [acme.host(origin=instance) for instance in instances] * 25
    calls = [lambda h=host: h.call("rollback", name=service, release="v41", operation_key="k") for host in hosts]
    answers = [operation(result) for result in at_once(*calls)]
    (asked,) = {answer["id"] for answer in answers}
    assert sum(not answer["replayed"] for answer in answers) == 1
    if service == "checkout":
        acme.decide("cho", asked)
    assert (outcome(acme, asked), len(deploys.writes)) == (("succeeded", 1), 1)
    assert len(acme.events("tool.called")) == 50


def test_concurrent_approvals_run_it_once(acme, instances):
    for _ in range(4):
        asked = acme.ask()
        clicks = [button(acme, name, asked, at, decision="approve") for name in ("cho", "eve") for at in instances]
        assert sorted(at_once(*clicks)) == [302, 302, 409, 409]
        assert outcome(acme, asked) == ("succeeded", 1)


def test_a_double_click_does_not_make_a_quorum_but_two_people_at_once_do(acme, instances):
    acme.rules({"then": "approve", "quorum": 2})
    doubled, shared = acme.ask(), acme.ask()
    assert sorted(at_once(*(button(acme, "cho", doubled, at, decision="approve") for at in instances))) == [302, 302]
    people = zip(("cho", "eve"), instances, strict=True)
    assert at_once(*(button(acme, name, shared, at, decision="approve") for name, at in people)) == [302, 302]
    assert (outcome(acme, shared), acme.status(doubled)) == (("succeeded", 1), "pending_approval")


def test_approve_against_deny_has_one_winner(acme, instances):
    for _ in range(6):
        asked = acme.ask()
        approve = button(acme, "cho", asked, instances[0], decision="approve")
        statuses = at_once(approve, button(acme, "eve", asked, instances[1], decision="deny"))
        assert (statuses, outcome(acme, asked)) in [([302, 409], ("succeeded", 1)), ([409, 302], ("denied", 0))]


def test_cancel_against_execute_has_one_winner(acme, instances):
    for delay in (0, 0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3):
        asked = acme.ask()
        cancel = button(acme, "ben", asked, instances[0], action="cancel")
        approve = button(acme, "cho", asked, instances[1], decision="approve")
        cancelled, _ = at_once(lambda c=cancel, d=delay: threading.Event().wait(d) or c(), approve)
        assert (cancelled, outcome(acme, asked)) in [(302, ("cancelled", 0)), (409, ("succeeded", 1))]


def test_expiry_against_approve_never_sends_after_the_expiry(acme, instances):
    for milliseconds in (0, 10, 25, 50, 100, 150, 250, 500):
        asked = acme.ask()
        approve = button(acme, "cho", asked, instances[0], decision="approve")
        expiry = timezone.now() + timedelta(milliseconds=milliseconds)
        with acme.scope():
            Approval.objects.filter(pk=asked).update(expires_at=expiry)
            Operation.objects.filter(pk=asked).update(due_at=expiry)
        approve()
        assert outcome(acme, asked) in [("succeeded", 1), ("expired", 0), ("stale", 0)]
        assert (acme.operation(asked).sent_at or expiry) <= expiry


def test_two_workers_run_each_step_of_a_plan_once_and_in_order(acme, deploys, instances):
    plan = operation(acme.plan(*({"name": "a", "release": str(number)} for number in range(8))))["id"]
    at_once(
        *(button(acme, name, plan, at, decision="approve") for name, at in zip(("cho", "eve"), instances, strict=True))
    )
    assert outcome(acme, plan) == ("succeeded", 0)
    assert [write.json["release"] for write in deploys.writes] == list("01234567")


def test_cancel_against_a_running_plan_leaves_true_statuses(acme, deploys, instances):
    for delay in (0, 0.2, 0.35, 0.5):
        plan, before = operation(acme.plan(*[{"name": "a"}] * 5))["id"], len(deploys.writes)
        cancel = button(acme, "ben", plan, instances[0], action="cancel")
        at_once(
            lambda c=cancel, d=delay: threading.Event().wait(d) or c(),
            button(acme, "cho", plan, instances[1], decision="approve"),
        )
        status, sent = outcome(acme, plan)[0], len(deploys.writes) - before
        assert (status, acme.steps(plan).count("succeeded")) == (
            {0: "cancelled", 5: "succeeded"}.get(sent, "failed"),
            sent,
        )


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_broken_glass_against_a_decision_has_one_winner(acme, instances, decision):
    acme.rules({"then": "approve", "break_glass": "sre"})
    for _ in range(3):
        asked = acme.ask()
        glass = button(acme, "ben", asked, instances[0], decision="break_glass", comment="Down.")
        statuses = at_once(glass, button(acme, "cho", asked, instances[1], decision=decision))
        is_denied = (decision, statuses[1]) == ("deny", 302)
        assert (sorted(statuses), outcome(acme, asked)) == (
            [302, 409],
            ("denied", 0) if is_denied else ("succeeded", 1),
        )


def test_two_reviewers_and_an_edit_at_once_apply_a_change_at_most_once(acme, instances):
    for name in ("gil", "hal"):
        acme.put("member", {"email": acme.email(name), "roles": ["admin"]})
    for number in range(4):
        acme.rules({"then": "approve"})
        change = acme.send("ana", "patch", "tools/rollback/", {"rules": [{"then": "allow"}]}).json()
        page, reviewers = f"/t/{acme.slug}/changes/{change['id']}", zip(("gil", "hal"), instances, strict=True)
        clicks = [button(acme, name, None, at, page, decision="approve") for name, at in reviewers]
        edit = [lambda n=number: acme.send("ana", "patch", "tools/rollback/", {"title": str(n)}).status_code] * (
            number % 2
        )
        at_once(*clicks, *edit)
        [ended], tool = acme.events("change.ended", operation=change["id"]), acme.document("tool", "rollback")
        assert (ended.outcome, tool["rules"][0]["then"]) in [("applied", "allow"), *[("stale", "approve")] * len(edit)]
        assert not edit or tool["title"] == str(number)


def test_any_instance_serves_any_round_in_both_eras(acme, deploys, instances):
    acme.rules({"then": "confirm"})
    yes = {"action": "accept", "content": {"confirm": True}}
    here = acme.host(origin=instances[0], capabilities=FORMS | TASKS)
    there = here.but(url=here.url.replace(*instances))
    call = {"name": "rollback", "arguments": {"name": "a", "release": "v1", "operation_key": "k"}}
    state = here.rpc("tools/call", call)["requestState"]
    asked = operation(there.rpc("tools/call", call | {"requestState": state, "inputResponses": {"confirmation": yes}}))
    assert eventually(lambda: here.rpc("tasks/get", {"taskId": asked["id"]}).get("result"))["isError"] is False

    here, there = here.but(version=LEGACY), there.but(version=LEGACY)
    there.initialize()
    here.session, here.on_request = there.session, lambda request: there.respond(request["id"], yes)
    assert not here.call("rollback", name="a", release="v1", operation_key="old")["isError"]
    assert len(deploys.writes) == 2

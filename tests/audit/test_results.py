"""What a host was given: its digest, the copy that is kept, and who may look."""

import hashlib
import json

import pytest
from django.utils import timezone

from audit.models import Event
from gateway.jobs import retention
from tests.audit.test_seals import without_triggers
from tests.support.database import everything_stored
from tests.support.host import TASKS, operation
from tests.support.world import run_worker


def digest_as_documented(result):
    answer = {
        key: result[key] for key in ("content", "structuredContent", "isError", "contents", "messages") if key in result
    }
    return hashlib.sha256(json.dumps(answer, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def kept(world, event, who="dee"):
    return world.api(who).get(f"/api/v1/t/{world.slug}/audit/{event.seq}/result/")


def test_the_event_that_ends_a_call_has_the_digest_of_what_the_host_got(acme):
    host, write = acme.host(), {"name": "sandbox", "release": "v1", "operation_key": "a"}
    calls = [
        lambda: host.call("get_service", name="Geprüft"),
        lambda: host.call("get_service", name="missing"),
        lambda: host.call("get_service"),
        lambda: host.call("rollback", **write),
        lambda: host.call("rollback", **write),
        lambda: host.status(acme.events("operation.finished")[0].operation),
        lambda: host.rpc("resources/read", {"uri": "runbook://checkout"}),
        lambda: host.rpc("prompts/get", {"name": "incident_review", "arguments": {"id": "1"}}),
        lambda: host.call("rollback", **write | {"name": "checkout", "operation_key": "b"}),
    ]
    for call in calls:
        given = call()
        assert [e.data["result_digest"] for e in acme.events() if "result_digest" in e.data][
            -1
        ] == digest_as_documented(given)


def test_an_approved_write_and_a_plan_end_with_the_digest_of_their_result(acme):
    host = acme.host(capabilities=TASKS)
    for ask in (acme.ask, lambda: operation(acme.plan({"name": "a"}))["id"]):
        acme.decide("cho", asked := ask())
        run_worker()
        given = digest_as_documented(host.rpc("tasks/get", {"taskId": asked})["result"])
        assert [
            acme.events(action, operation=asked)[-1].data["result_digest"]
            for action in ("operation.finished", "operation.read")
        ] == [given] * 2


def test_a_writes_result_is_kept_encrypted_and_each_look_is_recorded(acme, deploys):
    deploys.on_write = lambda request: (201, {"silenceID": "silence-4711"})
    acme.decide("cho", asked := acme.ask())
    run_worker()
    assert "silence-4711" not in everything_stored()
    shown = {
        name: "silence-4711" in acme.browser(name).get(acme.page(asked)).text for name in ("ana", "ben", "cho", "dee")
    }
    assert shown == {"ana": True, "ben": False, "cho": False, "dee": True}
    answer = acme.api("dee").get(f"/api/v1/t/{acme.slug}/operations/{asked}/result/").json()
    assert digest_as_documented(answer["result"]) == answer["result_digest"]
    assert [event.actor for event in acme.events("result.viewed")] == [
        acme.email(name) for name in ("ana", "dee", "dee")
    ]


def test_the_services_error_is_still_there_after_its_outcome_is_recorded(acme, deploys):
    deploys.on_write = lambda request: (500, {"error": "silence not found"})
    page = acme.page(acme.ask(name="sandbox"))
    assert "silence not found" in acme.browser("ana").get(page).text
    acme.browser("ana").post(page, {"action": "did_not_happen", "reason": "I looked."})
    assert "silence not found" in acme.browser("dee").get(page).text


def test_a_reads_result_is_kept_only_where_its_connection_says_so(acme):
    for name in ("checkout", "missing"):
        acme.host().call("get_service", name=name)
    acme.edit("connection", "deploys", keep_read_results=True)
    acme.host().call("get_service", name="checkout")
    plain, error, wanted = acme.events("tool.called")
    assert kept(acme, plain).status_code == 404
    assert "no such service" in kept(acme, error).json()["text"]
    assert "v42" in acme.browser("dee").get(f"/admin/audit/event/{wanted.pk}/change/").text


def test_a_large_result_is_cut_and_says_so(acme, deploys):
    deploys.on_write = lambda request: (200, {"log": "é" * 39_000})
    acme.ask(name="sandbox")
    [event] = acme.events("operation.finished")
    with acme.scope():
        assert len(event.result) < 90_000
    answer = kept(acme, event).json()
    assert (answer["result"], answer["text"][:12], "only its text is kept" in answer["note"]) == (
        None,
        '{"log": "ééé',
        True,
    )


@pytest.mark.parametrize("change", ["swapped", "removed"])
def test_a_result_that_was_changed_in_the_database_is_not_shown(acme, change):
    for _ in range(2):
        acme.ask(name="sandbox")
    first, second = acme.events("operation.finished")
    with acme.scope(), without_triggers():
        Event.objects.filter(pk=first.pk).update(result=second.result if change == "swapped" else None)
    assert kept(acme, first).json() | {"result_digest": 0, "seq": 0} == {
        "result_digest": 0,
        "seq": 0,
        "result": None,
        "text": "",
        "note": "The stored result was altered or removed in the database.",
    }


def test_a_purge_erases_results_and_targets_everywhere(acme):
    name = f"customer-{acme.slug}"
    acme.decide("cho", acme.ask(name=name))
    run_worker()
    with acme.scope():
        retention.purge(timezone.now(), by="tests")
        assert not Event.objects.filter(result__isnull=False).exists()
    assert name not in everything_stored()
    assert acme.send("dee", "post", "audit/verify/").status_code == 200

import threading
import time
from datetime import timedelta

import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp_types import ElicitResult

from mcp_endpoint import rounds
from tests.support.host import FORMS, LEGACY, LINKS, TASKS, RpcFailure, operation, text
from tests.support.world import run_worker

CALL = {"name": "rollback", "arguments": {"name": "checkout", "release": "v41", "operation_key": "k"}}
YES = {"action": "accept", "content": {"confirm": True}}


@pytest.fixture
def confirming(acme):
    acme.rules({"then": "confirm"})
    return acme


def retry(host, asked, response, call=CALL):
    responses = dict.fromkeys(asked["inputRequests"], response)
    return host.rpc("tools/call", call | {"requestState": asked["requestState"], "inputResponses": responses})


def only_question(asked):
    (question,) = asked["inputRequests"].values()
    return question["params"]


@pytest.mark.parametrize("capabilities", [{}, FORMS, LINKS, {"elicitation": {}}])
def test_waiting_for_a_colleague_is_a_plain_result_with_link_and_id(acme, capabilities):
    result = acme.host(capabilities=capabilities).rpc("tools/call", CALL)
    waiting = operation(result)
    assert (result["resultType"], result["isError"], waiting["status"]) == ("complete", True, "pending_approval")
    assert waiting["approval_url"] in text(result)
    assert f'operation_status with id "{waiting["id"]}"' in text(result)
    assert "structuredContent" not in result


def test_a_form_confirms_with_an_explicit_field_and_is_never_an_approval(confirming, deploys, worker):
    host = confirming.host(capabilities=FORMS)
    asked = host.rpc("tools/call", CALL)
    assert only_question(asked)["requestedSchema"]["required"] == ["confirm"]
    assert deploys.writes == []
    done = operation(retry(host, asked, YES))
    assert (done["status"], done["replayed"], len(deploys.writes)) == ("succeeded", False, 1)
    assert confirming.events("operation.confirmed")[0].data["via"] == "form"
    assert confirming.events("approval.decided") == []

    assert operation(retry(host, asked, YES))["id"] == done["id"]
    assert len(deploys.writes) == 1


@pytest.mark.parametrize(
    "response",
    [
        {"action": "accept"},
        {"action": "accept", "content": {}},
        {"action": "accept", "content": {"confirm": "true"}},
        {"action": "decline", "content": {"confirm": True}},
        {"action": "cancel"},
    ],
)
def test_a_form_that_a_host_answered_by_itself_leaves_the_web_page_as_the_way(confirming, deploys, response):
    host = confirming.host(capabilities=FORMS)
    result = retry(host, host.rpc("tools/call", CALL), response)
    run_worker()
    assert (operation(result)["status"], deploys.writes) == ("pending_approval", [])
    confirming.browser("ben").post(confirming.page(operation(result)["id"]), {"action": "confirm"})
    run_worker()
    assert len(deploys.writes) == 1


def test_an_explicit_no_cancels(confirming):
    host = confirming.host(capabilities=FORMS)
    result = retry(host, host.rpc("tools/call", CALL), {"action": "accept", "content": {"confirm": False}})
    assert operation(result)["status"] == "cancelled"


def test_a_missing_reason_is_asked_for_and_the_form_does_not_approve(acme, deploys):
    acme.rules({"then": "approve", "require_reason": True})
    host = acme.host("cho", capabilities=FORMS)
    asked = host.rpc("tools/call", CALL)
    assert only_question(asked)["requestedSchema"]["required"] == ["confirm", "reason"]
    waiting = operation(retry(host, asked, {"action": "accept", "content": {"confirm": True, "reason": "Errors."}}))
    run_worker()
    assert (waiting["status"], deploys.writes) == ("pending_approval", [])
    assert "Errors." in acme.browser("eve").get(acme.page(waiting["id"])).text


def test_a_reason_that_comes_with_the_call_is_not_asked_for_or_passed_on(acme, deploys):
    acme.rules({"then": "approve", "require_reason": True})
    acme.decide("cho", acme.ask(acme.host(capabilities=FORMS), operation_reason="Errors."))
    run_worker()
    assert deploys.writes[0].json == {"release": "v41"}


def test_a_host_with_links_only_is_sent_to_the_page_and_waits_there(confirming, worker):
    host = confirming.host(capabilities=LINKS)
    asked = host.rpc("tools/call", CALL)
    link, browser = only_question(asked), confirming.browser("ben")
    assert link["mode"] == "url"
    threading.Timer(0.3, browser.post, [link["url"], {"action": "confirm"}]).start()
    assert operation(retry(host, asked, {"action": "accept"}))["status"] == "succeeded"


def test_answers_without_our_state_confirm_nothing(confirming, deploys):
    host = confirming.host(capabilities=FORMS)
    assert host.rpc("tools/call", CALL | {"inputResponses": {"confirmation": YES}})["resultType"] == "input_required"
    run_worker()
    assert deploys.writes == []


def test_request_state_is_bound_to_principal_request_and_time(confirming, other, deploys, monkeypatch):
    other.put("member", {"email": confirming.email("ben"), "groups": ["sre"]})
    host = confirming.host(capabilities=FORMS)
    asked = host.rpc("tools/call", CALL)
    state = asked["requestState"]
    monkeypatch.setattr(rounds, "LIFETIME", timedelta(seconds=-1))
    attempts = [
        (host, asked, CALL | {"arguments": CALL["arguments"] | {"release": "v1"}}),
        (host, asked, CALL | {"name": "get_service"}),
        (host, asked | {"requestState": state[:20] + ("B" if state[20] == "A" else "A") + state[21:]}, CALL),
        (host, host.rpc("tools/call", CALL), CALL),
        (confirming.host("cho", capabilities=FORMS), asked, CALL),
        (confirming.host("ben", capabilities=FORMS), asked, CALL),
        (other.host(confirming.email("ben"), capabilities=FORMS), asked, CALL),
    ]
    for caller, question, call in attempts:
        with pytest.raises(RpcFailure, match="requestState"):
            retry(caller, question, YES, call)
    run_worker()
    assert deploys.writes == other.upstream.writes == []


def test_each_round_is_authorized_afresh(confirming, deploys):
    host = confirming.host(capabilities=FORMS)
    asked = host.rpc("tools/call", CALL)
    confirming.edit("member", confirming.email("ben"), groups=[])
    with pytest.raises(RpcFailure, match="Unknown tool"):
        retry(host, asked, YES)
    run_worker()
    assert deploys.writes == []


def test_a_task_host_confirms_first_and_then_gets_its_task(acme):
    acme.rules({"then": "approve", "require_reason": True})
    host = acme.host(capabilities=TASKS | FORMS)
    task = retry(host, host.rpc("tools/call", CALL), {"action": "accept", "content": {"confirm": True, "reason": "r"}})
    assert (task["resultType"], task["status"]) == ("task", "working")


def test_only_the_host_that_was_asked_can_answer_a_server_request(confirming, worker):
    host, stranger = confirming.host(version=LEGACY, capabilities=FORMS), confirming.host("cho", version=LEGACY)
    statuses = []
    host.on_request = lambda asked: statuses.extend(
        who.respond(asked["id"], YES).status_code for who in (stranger, host, host)
    )
    assert operation(host.rpc("tools/call", CALL))["status"] == "succeeded"
    assert statuses == [400, 202, 400]


def test_a_read_that_must_ask_says_so_to_a_host_that_cannot(acme):
    acme.expose({"name": "favourite", "python": "toolbox.favourite"})
    with pytest.raises(RpcFailure) as failure:
        acme.host().call("favourite")
    assert (failure.value.code, failure.value.data) == (-32021, {"requiredCapabilities": FORMS})
    assert "cannot do" in text(acme.host(version=LEGACY).call("favourite"))


@pytest.fixture
def asking(confirming):
    confirming.expose({"name": "favourite", "python": "toolbox.favourite"})
    return confirming.host()


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
async def test_the_official_client_answers_forms_in_both_eras(asking, deploys, worker, mode):
    async def fill_in(context, params):
        wanted = params.requested_schema["properties"]
        return ElicitResult(action="accept", content={"confirm": True} if "confirm" in wanted else {"colour": "green"})

    started = time.monotonic()
    async with Client(asking.url, auth=BearerAuth(asking.token), mode=mode, elicitation_callback=fill_in) as client:
        assert (await client.call_tool("favourite")).content[0].text == "green"
        assert not (await client.call_tool("rollback", CALL["arguments"] | {"operation_key": str(started)})).is_error
    assert len(deploys.writes) == 1

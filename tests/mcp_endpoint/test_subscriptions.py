"""Each edit is followed by a marker that must arrive, so that silence is shown without waiting for it."""

from contextlib import ExitStack
from datetime import timedelta

import pytest

from access.models import Authorization
from gateway.limits import streams
from mcp_endpoint.methods import tasks
from tests.support.host import LEGACY, TASKS, RpcFailure, events, http
from tests.support.world import eventually, run_worker

CHECKOUT = "runbook://checkout"
EVERYTHING = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}


@pytest.fixture
def listen():
    """Opens a stream, and returns what was granted and the messages after that."""
    with ExitStack() as stack:

        def open_stream(host, **wanted):
            messages = events(stack.enter_context(host.stream("subscriptions/listen", {"notifications": wanted})))
            return next(messages)["params"]["notifications"], messages

        yield open_stream


def test_a_listener_hears_only_of_what_it_may_see_and_asked_for(acme, listen):
    acme.put("runbook", {"uri": "runbook://draft", "text": "Not exposed"})
    uris = [CHECKOUT, "runbook://draft", "runbook://none"]
    granted, messages = listen(acme.host(), toolsListChanged=True, resourceSubscriptions=uris)
    assert granted == {"toolsListChanged": True, "resourceSubscriptions": [CHECKOUT]}
    acme.edit("runbook", "runbook://draft", text="Still not")
    acme.put("tool", acme.document("tool", "get_service") | {"name": "draft"})
    acme.edit("prompt", "incident_review", title="Not asked for")
    acme.edit("runbook", CHECKOUT, text="New")
    assert next(messages) == {
        "jsonrpc": "2.0",
        "method": "notifications/resources/updated",
        "params": {"uri": CHECKOUT, "_meta": {"io.modelcontextprotocol/subscriptionId": 1}},
    }
    acme.edit("member", acme.email("ben"), groups=[])
    assert next(messages)["method"] == "notifications/tools/list_changed"


def test_task_status_reaches_its_requester_alone(acme, listen):
    host = acme.host(capabilities=TASKS)
    task = host.call("rollback", name="checkout", release="v41", operation_key="k")["taskId"]
    assert listen(acme.host("eve", capabilities=TASKS), taskIds=[task, "nonsense"])[0] == {}
    with pytest.raises(RpcFailure, match="capability"):
        acme.host().rpc("subscriptions/listen", {"notifications": {"taskIds": [task]}})
    _, messages = listen(host, taskIds=[task])
    assert next(messages)["params"]["status"] == "working"
    acme.decide("cho", task)
    run_worker()
    last = next(message for message in messages if message["params"]["status"] != "working")
    assert (last["method"], last["params"]["result"]["isError"]) == ("notifications/tasks", False)


def test_an_expired_task_is_left_out(acme, listen, monkeypatch):
    host = acme.host(capabilities=TASKS)
    task = host.call("rollback", name="checkout", release="v41", operation_key="k")["taskId"]
    monkeypatch.setattr(tasks, "TASK_LIFETIME", timedelta(0))
    assert listen(host, taskIds=[task], **EVERYTHING)[0] == EVERYTHING


def test_a_revoked_token_ends_the_stream(acme, listen):
    _, messages = listen(acme.host(), **EVERYTHING)
    with acme.scope():
        Authorization.objects.all().delete()
    assert ["revoked" in message["error"]["message"] for message in messages] == [True]


def test_streams_are_limited_and_closing_one_makes_room(acme, monkeypatch):
    monkeypatch.setattr(streams, "MAX_PER_MEMBER", 1)

    def status(name):
        with acme.host(name).stream("subscriptions/listen", {"notifications": EVERYTHING}) as response:
            return response.status_code

    with acme.host().stream("subscriptions/listen", {"notifications": EVERYTHING}):
        assert (status("ben"), status("eve")) == (429, 200)
    eventually(lambda: status("ben") == 200)


def test_a_2025_host_subscribes_beside_its_standing_stream(acme):
    host = acme.host(version=LEGACY)
    host.initialize()
    with pytest.raises(RpcFailure, match="not found"):
        host.rpc("resources/subscribe", {"uri": "runbook://none"})
    with http.stream("GET", host.url, headers=host.headers()) as response:
        messages = events(response)
        host.rpc("resources/subscribe", {"uri": CHECKOUT})
        acme.edit("runbook", CHECKOUT, text="New")
        assert next(messages)["params"] == {"uri": CHECKOUT}
        host.rpc("resources/unsubscribe", {"uri": CHECKOUT})
        acme.edit("runbook", CHECKOUT, text="Newer")
        acme.edit("prompt", "incident_review", title="Marker")
        assert next(messages)["method"] == "notifications/prompts/list_changed"

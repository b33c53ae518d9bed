"""Two server processes behind a round-robin proxy: no request may need the instance that served the one before."""

import pytest
from django.conf import settings

from tests.support.host import FORMS, LEGACY, TASKS, events, http, text
from tests.support.processes import Server, signalbox
from tests.support.proxy import proxy
from tests.support.world import eventually

ANSWER = {"action": "accept", "content": {"name": "sandbox"}}
ROLLBACK = {"name": "rollback", "arguments": {"release": "v41", "operation_key": "k"}}


@pytest.fixture(scope="module")
def balancer():
    with Server() as first, Server() as second:
        running = proxy(first.ready().url, second.ready().url, public_url=settings.SIGNALBOX_URL)
        yield running.url
        running.stop()


def test_a_question_is_answered_on_the_other_instance_in_both_eras(acme, balancer):
    acme.edit("tool", "rollback", ask={"which": {"message": "Which service?", "arguments": ["name"]}})
    modern = acme.host(origin=balancer, capabilities=FORMS)
    retry = {"requestState": modern.rpc("tools/call", ROLLBACK)["requestState"], "inputResponses": {"which": ANSWER}}
    assert "succeeded" in text(modern.rpc("tools/call", ROLLBACK | retry))
    legacy = acme.host("eve", origin=balancer, capabilities=FORMS, version=LEGACY)
    legacy.on_request = lambda request: legacy.respond(request["id"], ANSWER)
    assert "succeeded" in text(legacy.rpc("tools/call", ROLLBACK))


def test_a_task_is_followed_and_polled_on_either_instance(acme, balancer):
    host = acme.host(origin=balancer, capabilities=TASKS)
    task = host.call("rollback", name="checkout", release="v41", operation_key="k")["taskId"]
    with host.stream("subscriptions/listen", {"notifications": {"taskIds": [task]}}) as response:
        acme.decide("cho", task)
        eventually(lambda: host.rpc("tasks/get", {"taskId": task})["status"] == "completed")
        assert any(message["params"].get("status") == "completed" for message in events(response))
    assert [host.rpc("tasks/get", {"taskId": task})["result"]["isError"] for _ in range(2)] == [False, False]


def test_an_edit_from_the_command_line_reaches_listeners_on_both_instances(acme, balancer, tmp_path):
    modern, legacy = acme.host(origin=balancer), acme.host(origin=balancer, version=LEGACY)
    legacy.rpc("resources/subscribe", {"uri": "runbook://checkout"})
    wanted = {"notifications": {"resourceSubscriptions": ["runbook://checkout"]}}
    (tmp_path / "bundle.yaml").write_text(acme.bundle.replace("When checkout fails", "Changed"))
    with (
        http.stream("GET", legacy.url, headers=legacy.headers()) as old,
        modern.stream("subscriptions/listen", wanted) as new,
    ):
        signalbox("apply", tmp_path / "bundle.yaml")
        for response in (old, new):
            assert any(message["method"] == "notifications/resources/updated" for message in events(response))

from datetime import timedelta

import pytest

from mcp_endpoint.methods import tasks
from tests.support.host import FORMS, TASKS, RpcFailure, operation, text
from tests.support.world import eventually, run_worker

GREEN = {"action": "accept", "content": {"colour": "green"}}


@pytest.fixture
def host(acme):
    acme.expose({"name": "count", "python": "toolbox.count", "long_running": True})
    acme.expose({"name": "paint", "python": "toolbox.paint", "long_running": True, "rules": [{"then": "allow"}]})
    return acme.host(capabilities=TASKS | FORMS)


def ask(host):
    return host.call("rollback", name="checkout", release="v41", operation_key="k")


def get(host, task):
    return host.rpc("tasks/get", {"taskId": task["taskId"]})


def test_an_approval_is_a_task_that_stays_working_until_the_outcome(acme, host):
    task = ask(host)
    assert (task["resultType"], task["status"]) == ("task", "working")
    assert {"createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs"} <= task.keys()
    assert operation(task)["approval_url"] in task["statusMessage"]
    assert ask(host)["taskId"] == task["taskId"]
    acme.decide("cho", task["taskId"])
    assert get(host, task)["status"] == "working"
    run_worker()
    done = get(host, task)
    assert (done["status"], done["result"]["isError"], operation(done["result"])["status"]) == (
        "completed",
        False,
        "succeeded",
    )


def test_a_denial_completes_the_task_with_an_error_result(acme, host):
    task = ask(host)
    acme.decide("cho", task["taskId"], "deny")
    done = get(host, task)
    assert (done["status"], done["result"]["isError"]) == ("completed", True)


def test_a_quick_write_needs_no_task(host):
    assert host.call("rollback", name="sandbox", release="v1", operation_key="k")["resultType"] == "complete"


def test_cancelling_ends_the_request_and_is_harmless_afterwards(acme, host):
    task = ask(host)
    for _ in range(2):
        assert host.rpc("tasks/cancel", {"taskId": task["taskId"]})["resultType"] == "complete"
    assert get(host, task)["status"] == "cancelled"
    assert acme.decide("cho", task["taskId"]).status_code == 409


def test_an_update_cannot_confirm_or_approve(acme, host, deploys):
    acme.rules({"then": "confirm"})
    host = host.but(capabilities=TASKS)
    task = ask(host)
    responses = {"confirmation": {"action": "accept", "content": {"confirm": True}}}
    host.rpc("tasks/update", {"taskId": task["taskId"], "inputResponses": responses})
    run_worker()
    assert (get(host, task)["status"], deploys.writes) == ("working", [])


@pytest.mark.parametrize("method", ["tasks/get", "tasks/update", "tasks/cancel"])
def test_a_task_id_grants_nothing(acme, other, host, method, monkeypatch):
    params = {"taskId": ask(host)["taskId"], "inputResponses": {}}

    def code(caller):
        with pytest.raises(RpcFailure) as failure:
            caller.rpc(method, params)
        return failure.value.code

    assert code(acme.host("cho", capabilities=TASKS)) == code(other.host(capabilities=TASKS)) == -32602
    assert code(host.but(capabilities={})) == -32021
    monkeypatch.setattr(tasks, "TASK_LIFETIME", timedelta(0))
    assert code(host) == -32602
    assert acme.status(params["taskId"]) == "pending_approval"


def test_a_result_is_withheld_from_a_caller_who_lost_the_tool(acme, host):
    task = host.call("count", steps=3)
    run_worker()
    acme.edit("member", acme.email("ben"), groups=[])
    result = get(host, task)["result"]
    assert ("withheld" in text(result), "counted" in str(result)) == (True, False)


def test_a_long_read_reports_progress_and_then_its_result(host, worker, tmp_path):
    task = host.call("count", steps=3, until=str(tmp_path / "go"))
    eventually(lambda: "Counting (3 of 3)" in get(host, task)["statusMessage"])
    (tmp_path / "go").touch()
    assert eventually(lambda: get(host, task).get("result"))["structuredContent"] == {"counted": 3}


def test_a_running_read_can_be_cancelled(acme, host, worker, tmp_path):
    task = host.call("count", steps=1, until=str(tmp_path / "never"))
    eventually(lambda: acme.operation(task["taskId"]).lease)
    host.rpc("tasks/cancel", {"taskId": task["taskId"]})
    assert get(host, task)["status"] == "cancelled"


def test_a_host_without_tasks_just_waits_for_a_long_tool(host, worker):
    assert host.but(capabilities={}).call("count", steps=2)["structuredContent"] == {"counted": 2}


def test_a_task_asks_mid_flight_and_goes_on_with_a_fitting_answer(host, tmp_path):
    task = host.call("paint", log=str(tmp_path / "log"), operation_key="k")
    run_worker()
    assert get(host.but(capabilities=TASKS), task)["status"] == "working"
    for answer in ({"action": "accept", "content": {"colour": "blue"}}, GREEN):
        waiting = get(host, task)
        assert (waiting["status"], list(waiting["inputRequests"])) == ("input_required", ["colour"])
        host.rpc("tasks/update", {"taskId": task["taskId"], "inputResponses": {"colour": answer, "other": GREEN}})
    run_worker()
    assert "Painted green." in text(get(host, task)["result"])
    assert (tmp_path / "log").read_text() == "green\n"


def test_a_question_can_be_answered_on_the_web_by_the_requester_alone(acme, host, tmp_path):
    task = host.call("paint", log=str(tmp_path / "log"), operation_key="k")
    run_worker()
    page, form = acme.page(task["taskId"]), {"action": "answer", "answer-colour-colour": "red"}
    assert "Which colour?" in acme.browser("ben").get(page).text
    assert acme.browser("ana").post(page, form).status_code == 409
    assert acme.browser("ben").post(page, form).status_code == 302
    run_worker()
    assert (tmp_path / "log").read_text() == "red\n"


def test_an_unanswered_question_expires(acme, host, tmp_path):
    task = host.call("paint", log=str(tmp_path / "log"), operation_key="k")
    run_worker()
    acme.make_due(task["taskId"])
    run_worker()
    assert (acme.status(task["taskId"]), (tmp_path / "log").exists()) == ("expired", False)

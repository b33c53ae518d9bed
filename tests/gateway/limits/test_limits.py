"""Limits on calls a minute and at once, in one process and through Redis, and fairness among tenants."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from django.db import connection, transaction

from audit import log
from foundation.concurrency.threads import FairThreads
from foundation.scope import tenant_scope
from gateway.limits import permits
from tests.support.browser import require
from tests.support.host import TASKS, http
from tests.support.processes import Process, Server, free_port
from tests.support.world import eventually

READ = {"name": "get_service", "arguments": {"name": "a"}}
WRITE = {"name": "rollback", "arguments": {"name": "sandbox", "release": "v1", "operation_key": "k"}}


def status(host, call=READ):
    return host.post("tools/call", call).status_code


@pytest.fixture
def whole_minute():
    """Counts start again with each minute, so begin early enough in one."""
    eventually(lambda: time.time() % 60 < 45)


@pytest.fixture
def hold(deploys):
    """Starts a read that stays at the upstream until the test ends, or `hold.release()`."""
    gate = threading.Event()
    deploys.on_read = lambda request: (request.path.endswith("/held") and gate.wait(60), deploys.read(request))[1]
    with ThreadPoolExecutor(8) as pool:

        def start(host):
            before = len(deploys.received)
            future = pool.submit(host.call, "get_service", name="held")
            eventually(lambda: len(deploys.received) > before)
            return future

        start.release = gate.set
        yield start
        gate.set()


@pytest.mark.parametrize(
    ("given", "colleague", "other_tool"),
    [
        ({"actor_NAME": 1}, 200, 429),
        ({"tool_NAME": 1}, 429, 200),
        ({"tool_NAME": 9, "tools": {"get_service": {"NAME": 1}}}, 429, 200),
        ({"NAME": 1}, 429, 429),
    ],
)
@pytest.mark.parametrize("name", ["calls_per_minute", "concurrent_calls"])
def test_each_limit_binds_what_it_names_and_nothing_else(
    acme, other, hold, whole_minute, name, given, colleague, other_tool
):
    acme.edit("tenant", acme.slug, limits=json.loads(json.dumps(given).replace("NAME", name)))
    ben = acme.host()
    first = hold(ben)
    refused = ben.post("tools/call", READ)
    assert (refused.status_code, 0 < int(refused.headers["retry-after"]) <= 60) == (429, True)
    assert refused.json()["error"]["code"] == -31029
    assert (status(acme.host("cho")), status(ben, WRITE), status(other.host())) == (colleague, other_tool, 200)
    assert len(acme.events("limit.reached")) == 1
    hold.release()
    first.result()
    assert status(ben) == (429 if name == "calls_per_minute" else 200)


def test_one_actors_refused_calls_do_not_use_up_the_tenants_share(acme, whole_minute):
    acme.edit("tenant", acme.slug, limits={"actor_calls_per_minute": 1, "calls_per_minute": 2})
    ben = acme.host()
    assert [*(status(ben) for _ in range(4)), status(acme.host("cho"))] == [200, 429, 429, 429, 200]


def test_a_write_keeps_its_place_when_its_host_leaves(acme, deploys):
    acme.edit("tenant", acme.slug, limits={"concurrent_calls": 1})
    gate, ben = threading.Event(), acme.host()
    deploys.on_write = lambda request: (gate.wait(60), deploys.write(request))[1]
    body, headers = ben.build("tools/call", WRITE)
    with pytest.raises(httpx2.ReadTimeout):
        http.post(ben.url, json=body, headers=headers, timeout=2)
    eventually(lambda: deploys.writes)
    assert status(ben) == 429
    gate.set()
    eventually(lambda: status(ben) == 200)


def test_with_no_limits_set_a_slow_tenant_still_cannot_take_the_whole_process(acme, other, hold, monkeypatch):
    monkeypatch.setattr(permits, "DEFAULT_CONCURRENT_CALLS", 2)
    for _ in range(2):
        hold(acme.host())
    assert (status(acme.host()), status(other.host())) == (429, 200)


def test_one_tenant_holds_half_the_threads_at_most():
    threads, gate = FairThreads(4, "test"), threading.Event()
    with tenant_scope("slow"):
        stuck = [threads.submit(gate.wait, 60) for _ in range(10)]
    with tenant_scope("other"):
        assert threads.submit(sum, [1, 2]).result(30) == 3
    gate.set()
    assert all(future.result(30) for future in stuck)


def test_a_tenant_whose_chain_is_locked_delays_no_other(acme, other):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer for all tenants")
    ben, gus = acme.host(), other.host()
    with ThreadPoolExecutor(1) as pool:
        with acme.scope(), transaction.atomic():
            log.record(log.Entry("test.held", "tests"))
            waiting = pool.submit(status, ben)
            eventually(lambda: acme.upstream.received)
            assert (status(gus), waiting.done()) == (200, False)
        assert waiting.result() == 200


def test_instances_share_limits_through_redis_and_count_alone_without_it(acme, hold, tmp_path):
    port = free_port()
    command = [require("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
    shared = {"REDIS_URL": f"redis://127.0.0.1:{port}/0"}
    with (
        Process(command, cwd=tmp_path) as redis,
        Server("--no-worker", **shared) as one,
        Server("--no-worker", "--server", "uvicorn", **shared) as two,
    ):
        redis.says("Ready to accept")
        here, there = (acme.host(origin=server.ready().url) for server in (one, two))
        acme.edit("tenant", acme.slug, limits={"actor_concurrent_calls": 1})
        first = hold(here)
        assert status(there) == 429
        hold.release()
        first.result()
        eventually(lambda: status(there) == 200)

        acme.edit("tenant", acme.slug, limits={"actor_calls_per_minute": 3})
        eventually(lambda: time.time() % 60 < 45)
        assert [status(host) for host in (here, there) * 3] == [200, 200, 200, 429, 429, 429]
        redis.stop()
        assert [status(here) for _ in range(2)] == [200, 429]
    assert "each process counts for itself" in one.output


def test_workers_keep_to_a_tools_limit_and_run_the_rest_afterwards(acme, deploys, worker):
    acme.edit("tenant", acme.slug, limits={"tools": {"rollback": {"concurrent_calls": 1}}})
    acme.edit("tool", "rollback", long_running=True, version=None)
    at_once, most = [], []

    def slowly(request):
        at_once.append(request)
        time.sleep(0.7)
        most.append(len(at_once))
        at_once.pop()
        return 200, {}

    deploys.on_write = slowly
    asked = [acme.ask(acme.host(capabilities=TASKS), name="sandbox") for _ in range(3)]
    eventually(lambda: {acme.status(key) for key in asked} == {"succeeded"})
    assert most == [1, 1, 1]


def test_polling_a_task_counts_as_a_call(acme, whole_minute):
    host = acme.host(capabilities=TASKS)
    asked = acme.ask(host)
    acme.edit("tenant", acme.slug, limits={"actor_calls_per_minute": 1})
    assert [host.post("tasks/get", {"taskId": asked}).status_code for _ in range(2)] == [200, 429]

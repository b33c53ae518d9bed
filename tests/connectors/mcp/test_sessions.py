"""Sessions with upstream servers last, belong to one caller, and never end unnoticed."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest
from django.db import OperationalError
from django.utils import timezone

from connectors.mcp import holding, store
from connectors.models import UpstreamSession
from gateway.jobs import idle_sessions
from tests.support import clusters
from tests.support.database import everything_stored
from tests.support.host import MODERN, operation, text
from tests.support.importing import sync
from tests.support.processes import Server
from tests.support.servers import Served
from tests.support.upstream import Upstream
from tests.support.world import eventually, run_worker

LOST = "earlier session with up has ended"


def only(*transports):
    return pytest.mark.parametrize("upstream", transports, indirect=True)


@pytest.fixture(params=["http", "sse", "stdio"])
def upstream(request, acme, start):
    state = SimpleNamespace(deleted=[])

    def serve(port=0):
        server = clusters.clusters(state.deleted)
        application = server.sse_app() if request.param == "sse" else server.streamable_http_app()
        state.served = start(Served(application, port))
        if request.param != "modern":
            state.served.refuse = lambda headers: headers.get("mcp-protocol-version") == MODERN and 400
        return {"url": f"{state.served.url}/{'sse' if request.param == 'sse' else 'mcp'}"}

    def restart():
        if request.param == "stdio":
            os.kill(int(text(acme.host().call("process_id"))), signal.SIGKILL)
        else:
            state.served.stop()
            serve(state.served.port)
        eventually(lambda: request.param == "http" or not open_sessions(acme))

    state.restart, state.serve = restart, serve
    address = {"command": [sys.executable, clusters.__file__]} if request.param == "stdio" else serve()
    acme.put("connection", {"name": "up", "type": "mcp", **address})
    sync(acme, "up", "--publish-to", "oncall")
    yield state
    with acme.scope():
        UpstreamSession.end(UpstreamSession.objects.all())


@pytest.fixture(scope="module")
def second_instance():
    with Server("--no-worker", "--server", "uvicorn") as server:
        yield server.ready().url
    assert "Traceback" not in server.output


def open_sessions(world):
    with world.scope():
        return UpstreamSession.objects.exclude(token=None).count()


def test_each_caller_keeps_a_session_of_their_own_across_instances_and_the_worker(acme, upstream, second_instance):
    ben, eve = acme.host(), acme.host("eve", origin=second_instance)
    ben.call("use_cluster", name="staging")
    assert text(eve.call("which_cluster")) == "default"
    eve.call("use_cluster", name="lab")
    assert text(acme.host(origin=second_instance).call("which_cluster")) == "staging"
    assert text(acme.host("eve").call("which_cluster")) == "lab"
    asked = [operation(host.call("delete_pod", operation_key="k"))["id"] for host in (ben, eve)]
    for one in asked:
        acme.decide("cho", one)
    run_worker()
    assert "deleted in staging" in text(ben.status(asked[0]))
    assert "deleted in lab" in text(eve.status(asked[1]))


def test_after_a_restart_a_read_says_so_and_an_approved_write_is_not_sent(acme, upstream):
    host = acme.host()
    host.call("use_cluster", name="staging")
    asked = operation(host.call("delete_pod", operation_key="k"))["id"]
    waiting = operation(host.call("delete_pod", operation_key="k2"))["id"]
    acme.decide("cho", asked)
    upstream.restart()
    first = host.call("which_cluster")
    assert (LOST in text(first), LOST in first["structuredContent"]["_notes"]["session"]) == (True, True)
    assert text(host.call("which_cluster")) == "default"
    assert LOST in acme.browser("cho").get(acme.page(waiting)).text
    assert acme.status(waiting) == "stale"
    run_worker()
    assert (acme.status(asked), LOST in text(host.status(asked)), upstream.deleted) == ("stale", True, [])


@only("http")
def test_a_loss_is_an_error_where_the_output_schema_has_no_room_for_the_note(acme, upstream):
    closed = {"type": "object", "properties": {"result": {"type": "string"}}, "additionalProperties": False}
    acme.edit("tool", "which_cluster", output_schema=closed)
    host = acme.host()
    assert host.call("which_cluster")["structuredContent"] == {"result": "default"}
    upstream.restart()
    first = host.call("which_cluster")
    assert (first["isError"], LOST in text(first), "default" in text(first)) == (True, True, True)


@only("http")
def test_an_allowed_write_is_not_sent_into_a_new_session_unless_the_server_is_declared_stateless(acme, upstream):
    acme.edit("tool", "delete_pod", rules=[{"then": "allow"}])
    host = acme.host()
    host.call("use_cluster", name="staging")
    upstream.restart()
    assert (operation(host.call("delete_pod", operation_key="1"))["status"], upstream.deleted) == ("stale", [])
    assert operation(host.call("delete_pod", operation_key="2"))["status"] == "succeeded"
    acme.edit("connection", "up", stateless=True)
    upstream.restart()
    assert operation(host.call("delete_pod", operation_key="3"))["status"] == "succeeded"
    assert upstream.deleted == ["default"] * 2


@only("http", "stdio")
def test_an_idle_session_is_closed_unless_a_request_waits_and_its_caller_is_told_before_a_write(acme, upstream):
    ben, eve = acme.host(), acme.host("eve")
    pid = int(text(ben.call("process_id")))
    eve.call("use_cluster", name="lab")
    eve.call("delete_pod", operation_key="waits")
    with acme.scope():
        UpstreamSession.objects.update(used_at=timezone.now() - store.IDLE_LIMIT - timedelta(seconds=1))
    idle_sessions.close_some()
    assert (open_sessions(acme), text(eve.call("which_cluster"))) == (1, "lab")
    if pid == os.getpid():
        assert sum(request[":target"].startswith("DELETE") for request in upstream.served.requests) >= 2
    else:
        eventually(lambda: not psutil.pid_exists(pid))
    assert LOST in text(ben.call("delete_pod", operation_key="k"))
    assert operation(ben.call("delete_pod", operation_key="k"))["status"] == "pending_approval"


@only("stdio")
def test_a_burst_waits_for_room_and_whoever_gave_way_is_told(acme, upstream, monkeypatch):
    monkeypatch.setattr(holding, "MOST_PER_CONNECTION", 1)
    monkeypatch.setattr(holding, "GRACE_SECONDS", 0.5)
    hosts = [acme.host(), acme.host("eve")]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda host: host.call("process_id"), hosts))
    assert (len(set(map(text, results))), any(result["isError"] for result in results)) == (2, False)
    eventually(lambda: open_sessions(acme) == 1)
    with acme.scope():
        evicted = UpstreamSession.objects.get(token=None).member.user.email
    assert LOST in text(acme.host(evicted).call("which_cluster"))


@only("stdio")
def test_the_session_of_a_process_that_died_is_reported_lost(acme, upstream):
    with Server("--no-worker", "--server", "uvicorn") as server:
        pid = int(text(acme.host(origin=server.ready().url).call("process_id")))
        server.process.kill()
    with acme.scope():
        UpstreamSession.objects.update(held_until=timezone.now() + timedelta(seconds=1))
    assert LOST in text(acme.host().call("which_cluster"))
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


@only("http")
def test_a_session_id_is_stored_encrypted_and_follows_no_edit_to_another_server(acme, upstream, start):
    acme.host().call("use_cluster", name="staging")
    session_id, elsewhere = upstream.served.requests[-1]["mcp-session-id"], start(Upstream())
    assert session_id not in everything_stored()
    acme.edit("connection", "up", url=elsewhere.url)
    assert acme.host().call("which_cluster")["isError"]
    assert [request for request in elsewhere.received if "mcp-session-id" in request.headers] == []


@only("modern")
def test_a_stateless_server_gets_one_request_a_call_and_a_change_of_era_is_noticed(acme, upstream):
    host = acme.host()
    host.call("which_cluster")
    upstream.served.requests.clear()
    for name in ("ben", "eve", "ben"):
        acme.host(name).call("which_cluster")
    assert ([request["mcp-method"] for request in upstream.served.requests], open_sessions(acme)) == (
        ["tools/call"] * 3,
        0,
    )
    upstream.served.refuse = lambda headers: headers.get("mcp-protocol-version") == MODERN and 400
    assert (text(host.call("which_cluster")), open_sessions(acme)) == ("default", 1)


@only("modern")
def test_a_redirect_is_followed_only_on_the_same_origin(acme, upstream, start):
    acme.edit("connection", "up", url=f"{upstream.served.url}/mcp/")
    assert text(acme.host().call("which_cluster")) == "default"
    front = start(Upstream())
    front.answer = lambda request: (307, b"", {"Location": f"{upstream.served.url}/mcp"})
    acme.edit("connection", "up", url=front.url)
    assert "redirects to another origin" in text(acme.host().call("which_cluster"))


@only("http")
def test_a_server_that_comes_back_without_sessions_is_a_loss_too(acme, upstream):
    host = acme.host()
    host.call("use_cluster", name="staging")
    asked = operation(host.call("delete_pod", operation_key="k"))["id"]
    upstream.restart()
    upstream.served.refuse = lambda headers: None
    acme.decide("cho", asked)
    run_worker()
    assert (acme.status(asked), upstream.deleted) == ("stale", [])


@only("http")
def test_one_refused_request_does_not_end_a_session(acme, upstream):
    host, refusals = acme.host(), [400]
    host.call("use_cluster", name="staging")
    upstream.served.refuse = lambda headers: refusals and refusals.pop()
    assert host.call("which_cluster")["isError"]
    assert text(host.call("which_cluster")) == "staging"


@only("sse")
def test_a_database_error_while_another_process_runs_a_write_does_not_send_it_again(
    acme, upstream, second_instance, monkeypatch
):
    acme.host(origin=second_instance).call("use_cluster", name="staging")
    is_current, failures = store.is_current, [OperationalError()]

    def flaky(token):
        if failures:
            raise failures.pop()
        return is_current(token)

    monkeypatch.setattr(store, "is_current", flaky)
    acme.decide("cho", asked := operation(acme.host().call("delete_pod", operation_key="k"))["id"])
    run_worker()
    assert (acme.status(asked), upstream.deleted, failures) == ("succeeded", ["staging"], [])

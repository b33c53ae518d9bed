"""A tool whose server changes its schema or hints is held until an admin accepts the change."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core import mail
from django.core.management import CommandError
from django.utils import timezone
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

from gateway.models import DriftCheck
from gateway.upstream import drift
from tests.support.host import operation, text
from tests.support.importing import sync
from tests.support.servers import Served
from tests.support.world import hidden_fields, run_worker


@pytest.fixture
def upstream(acme, start):
    server, calls = MCPServer("up"), []

    def offer(function=lambda: calls.append(1), name="look", description="Looks.", **hints):
        server._tool_manager._tools.pop(name, None)
        annotations = ToolAnnotations(**hints or {"read_only_hint": True})
        server.add_tool(function, name=name, description=description, annotations=annotations)

    offer()
    offer(name="wipe", destructive_hint=True)
    served = start(Served(server.streamable_http_app()))
    acme.put("connection", {"name": "up", "type": "mcp", "url": f"{served.url}/mcp"})
    sync(acme, "up", "--publish-to", "oncall")
    assert not acme.host().call("look")["isError"]
    calls.clear()
    mail.outbox.clear()
    return SimpleNamespace(offer=offer, calls=calls)


def let_pass(world, seconds):
    drift._trusted_until.clear()
    with world.scope():
        earlier = timezone.now() - timedelta(seconds=seconds)
        DriftCheck.objects.update(checked_at=earlier, used_at=earlier, due_at=earlier + drift.EVERY)


def is_held(world, name="look", **arguments):
    return "held until an admin accepts" in text(world.host().call(name, **arguments))


def test_the_worker_notices_and_tells_the_admins_once(acme, upstream):
    upstream.offer(read_only_hint=True, destructive_hint=True)
    for _ in range(2):
        let_pass(acme, 20)
        run_worker()
    assert (is_held(acme), upstream.calls, len(acme.events("tool.held"))) == (True, [], 1)
    assert [(message.to, "/admin/held/" in message.body) for message in mail.outbox] == [([acme.email("ana")], True)]
    admin = acme.browser("ana")
    assert "1 tool is held" in admin.get("/admin/").text
    page = admin.get("/admin/held/")
    assert "+  destructiveHint: true" in page.text
    admin.post("/admin/held/", hidden_fields(page))
    assert operation(acme.host().call("look", operation_key="k"))["status"] == "pending_approval"


def test_the_first_call_after_a_quiet_spell_does_not_get_through(acme, upstream):
    upstream.offer(lambda everything=False: upstream.calls.append(1))
    let_pass(acme, 3600)
    assert (is_held(acme), upstream.calls) == (True, [])
    assert not is_held(acme, "wipe", operation_key="k")


def test_an_approved_write_is_not_sent_to_a_tool_that_has_changed(acme, upstream):
    asked = operation(acme.host().call("wipe", operation_key="k"))["id"]
    upstream.offer(lambda everything=True: upstream.calls.append(1), name="wipe", destructive_hint=True)
    acme.decide("cho", asked)
    let_pass(acme, 3600)
    run_worker()
    assert (acme.status(asked), upstream.calls) == ("stale", [])


def test_a_new_description_holds_nothing_and_an_idle_connection_is_left_alone(acme, upstream):
    upstream.offer(description="Other words.")
    let_pass(acme, 3600)
    run_worker()
    with acme.scope():
        assert DriftCheck.objects.get().due_at is None
    assert not is_held(acme)


def test_only_the_change_that_the_admin_saw_is_accepted(acme, upstream):
    admin = acme.browser("ana")
    upstream.offer(lambda one: "")
    sync(acme, "up")
    form = hidden_fields(admin.get("/admin/held/"))
    upstream.offer(lambda two: "")
    sync(acme, "up")
    assert "not the one that you saw" in admin.post("/admin/held/", form, follow=True).text
    assert is_held(acme)


def test_a_tool_that_an_admin_wrote_by_hand_is_held_too(acme, upstream):
    acme.expose({"name": "peek", "kind": "read", "connection": "up", "mcp": "look"})
    upstream.offer(destructive_hint=True)
    sync(acme, "up")
    assert is_held(acme, "peek")
    sync(acme, "up", "--accept")
    assert [acme.document("tool", name)["kind"] for name in ("look", "peek")] == ["write", "write"]


def test_check_fails_for_a_difference_and_changes_nothing(acme, upstream):
    sync(acme, "up", "--check")
    upstream.offer(destructive_hint=True)
    with pytest.raises(CommandError, match="differs"):
        sync(acme, "up", "--check")
    assert acme.events("tool.held") == []
    sync(acme, "up", "--check", "--only", "wipe")
    sync(acme, "up", "--accept")
    sync(acme, "up", "--check")

"""Finding and reading runbooks with tools alone, and by the name that an alert gives."""

import re

import pytest
from mcp.server.mcpserver import MCPServer

from tests.support.host import RpcFailure, text
from tests.support.servers import Served

CRASHING = "runbook://kubernetes/kubepodcrashlooping"


def found(host, **arguments):
    result = host.call("search_runbooks", **arguments)["structuredContent"]
    return [row.get("uri") or row["uriTemplate"] for row in result["runbooks"]]


def test_a_search_covers_only_what_is_exposed_with_the_best_match_first(acme):
    acme.expose({"uri": CRASHING, "title": "A pod restarts", "description": "Also checkout.", "text": "."}, "runbook")
    acme.put("runbook", {"uri": "runbook://checkout-draft", "text": "Hidden"})
    host = acme.host()
    assert found(host, query="Checkout") == found(host) == ["runbook://checkout", CRASHING]
    assert (found(host, query="KubePodCrashLooping"), found(host, query="zebra")) == ([CRASHING], [])
    assert "Invalid arguments" in text(host.call("search_runbooks", offset=-1))


def test_a_long_list_comes_in_pages(acme):
    uris = [str(acme.put("runbook", {"uri": f"runbook://r{n:02}", "text": "."})) for n in range(27)]
    acme.edit("toolset", "oncall", runbooks=uris)
    host = acme.host()
    offset = host.call("search_runbooks")["structuredContent"]["next_offset"]
    assert found(host) + found(host, offset=offset) == uris
    assert "next_offset" not in host.call("search_runbooks", offset=offset)["structuredContent"]


def test_every_kind_of_runbook_is_read_and_audited_as_a_resource_is(acme, start):
    wiki = MCPServer("wiki")
    wiki.resource("notes://oncall", name="oncall")(lambda: "From the wiki")
    served = start(Served(wiki.streamable_http_app()))
    acme.put("connection", {"name": "wiki", "type": "mcp", "url": f"{served.url}/mcp"})
    for document in (
        {"uri": "runbook://services/{name}", "text": "# {{ name }}"},
        {"uri": "runbook://diagram", "mime_type": "image/png", "base64": True, "text": "iVBORw0KGgo="},
        {"uri": "notes://oncall", "connection": "wiki"},
    ):
        acme.expose(document, "runbook")
    host = acme.host()
    expected = {
        "runbook://checkout": {"type": "text", "text": "# When checkout fails"},
        "runbook://services/search": {"type": "text", "text": "# search"},
        "runbook://diagram": {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"},
        "notes://oncall": {"type": "text", "text": "From the wiki"},
    }
    assert [host.call("read_runbook", uri=uri)["content"] for uri in expected] == [[b] for b in expected.values()]
    assert [event.subject for event in acme.events("runbook.read", outcome="succeeded")] == list(expected)
    assert "no runbook" in text(host.call("read_runbook", uri="notes://OnCall"))
    assert "replace each {placeholder}" in text(host.call("read_runbook", uri="runbook://services/{name}"))
    assert host.call("search_runbooks", query="checkout runbook")["structuredContent"]["matches"] == 1
    served.refuse = lambda headers: 500
    assert host.call("read_runbook", uri="notes://oncall")["isError"]


def test_a_hidden_runbook_looks_like_one_that_does_not_exist(acme):
    acme.put("runbook", {"uri": "runbook://draft", "text": "Hidden"})
    draft, missing = (acme.host().call("read_runbook", uri=f"runbook://{name}") for name in ("draft", "missing"))
    assert (draft["isError"], text(draft).replace("draft", "missing")) == (True, text(missing))
    assert len(acme.events("runbook.read", outcome="not_found")) == 2


def test_the_tools_exist_only_for_a_caller_who_has_a_runbook(acme):
    acme.put("toolset", {"name": "reading", "groups": ["sre"], "runbooks": ["runbook://checkout"]})
    acme.edit("toolset", "oncall", runbooks=[])
    assert acme.host(toolset="reading").tools() == ["read_result", "read_runbook", "search_runbooks"]
    without = acme.host(toolset="oncall")
    assert without.tools() == ["get_service", "operation_status", "read_result", "rollback", "submit_plan"]
    with pytest.raises(RpcFailure, match="Unknown tool"):
        without.call("search_runbooks")


@pytest.mark.parametrize("name", ["search_runbooks", "read_runbook"])
def test_a_tenants_own_tool_keeps_its_name(acme, name):
    acme.expose({"name": name, "kind": "read", "connection": "deploys", "http": {"method": "GET", "path": "/own"}})
    assert (acme.host().call(name)["structuredContent"]["name"], acme.host().tools().count(name)) == ("own", 1)


def test_a_long_runbook_is_cut_and_can_be_read_on_while_it_is_exposed(acme):
    whole = "".join(f"{n}. Check é.\n" for n in range(7000))
    acme.expose({"uri": "runbook://long", "text": whole}, "runbook")
    host = acme.host()
    parts = [host.call("read_runbook", uri="runbook://long")]
    while note := re.search(r'read_result with id "(.+)" and offset (\d+)', text(parts[-1])):
        key = note[1]
        parts.append(host.call("read_result", id=key, offset=int(note[2])))
    assert (len(parts), "".join(part["content"][0]["text"] for part in parts)) == (3, whole)
    assert acme.events(subject="read_result")[-1].data["runbook"] == "runbook://long"
    assert acme.host("cho").call("read_result", id=key)["isError"]
    acme.edit("toolset", "oncall", runbooks=["runbook://checkout"])
    assert host.call("read_result", id=key)["isError"]


def test_each_way_to_read_is_refused_while_the_callers_limit_is_full(acme, deploys):
    acme.edit("tenant", acme.slug, limits={"actor_concurrent_calls": 1})
    host = acme.host()
    assert text(host.call("read_runbook", uri="runbook://checkout")) == "# When checkout fails"
    reads = [
        ("tools/call", {"name": "read_runbook", "arguments": {"uri": "runbook://checkout"}}),
        ("resources/read", {"uri": "skill://checkout/SKILL.md"}),
    ]
    deploys.on_read = lambda request: (200, [host.post(*read).status_code for read in reads])
    assert host.call("get_service", name="a")["structuredContent"] == {"result": [429, 429]}


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        (CRASHING, "runbook://kubernetes/KubePodCrashLooping"),
        ("runbook://kubernetes/DiskFull", "runbook://Kubernetes/diskfull"),
        ("runbook://kubernetes/%C3%BCber-last", "runbook://kubernetes/%C3%9Cber%20Last"),
    ],
)
def test_a_runbook_is_found_however_an_alert_spells_it(acme, stored, asked):
    acme.expose({"uri": "runbook://kubernetes/{alert}", "text": "General advice"}, "runbook")
    acme.expose({"uri": stored, "text": "Look at the logs"}, "runbook")
    [read] = acme.host().rpc("resources/read", {"uri": asked})["contents"]
    assert (read["uri"], read["text"]) == (asked, "Look at the logs")
    assert text(acme.host().call("read_runbook", uri=asked)) == "Look at the logs"
    assert {(event.subject, event.data["asked_as"]) for event in acme.events("runbook.read")} == {(stored, asked)}


def test_of_two_runbooks_that_differ_only_in_case_neither_is_guessed(acme):
    acme.expose({"uri": "runbook://Checkout", "text": "Another"}, "runbook")
    said = [text(acme.host().call("read_runbook", uri=f"runbook://{n}")) for n in ("checkout", "Checkout", "CHECKOUT")]
    assert (said[:2], "no runbook" in said[2]) == (["# When checkout fails", "Another"], True)

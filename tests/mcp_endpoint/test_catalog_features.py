"""Pages, search, completion, templates, embedded runbooks, asked arguments and what is relayed."""

import pytest

from foundation.problems import Invalid
from mcp_endpoint.methods import content
from tests.conformance.tenant import fixtures_tenant
from tests.support.host import FORMS, LEGACY, RpcFailure, operation, text

LOG_LEVEL = "io.modelcontextprotocol/logLevel"


def test_a_cursor_leads_through_a_list_for_its_own_caller_only(acme, monkeypatch):
    monkeypatch.setattr(content, "PAGE_SIZE", 4)
    host = acme.host()
    first = host.rpc("tools/list")
    cursor = {"cursor": first["nextCursor"]}
    second = host.rpc("tools/list", cursor)
    assert [tool["name"] for tool in first["tools"] + second["tools"]] == [
        "get_service",
        "operation_status",
        "read_result",
        "read_runbook",
        "rollback",
        "search_runbooks",
        "submit_plan",
    ]
    assert "nextCursor" not in second
    for asker, method in ((acme.host("eve"), "tools/list"), (host, "prompts/list")):
        with pytest.raises(RpcFailure, match="cursor"):
            asker.rpc(method, cursor)


def test_search_and_call_stand_in_for_the_list_under_the_real_tools_rules(acme):
    acme.put("tool", acme.document("tool", "rollback") | {"name": "rollback_draft"})
    acme.edit("toolset", "oncall", search=True)
    host = acme.host()
    assert host.tools() == [
        "call_tool",
        "operation_status",
        "read_result",
        "read_runbook",
        "search_runbooks",
        "search_tools",
        "submit_plan",
    ]
    found = host.call("search_tools", query="Roll back")["structuredContent"]["tools"]
    assert [tool["name"] for tool in found] == ["rollback"]
    arguments = {"name": "checkout", "release": "v41", "operation_key": "k"}
    assert operation(host.call("call_tool", name="rollback", arguments=arguments))["status"] == "pending_approval"
    assert acme.events("tool.called")[-1].subject == "rollback"
    with pytest.raises(RpcFailure, match="Unknown tool"):
        host.call("call_tool", name="rollback_draft", arguments=arguments)
    for wrong in ({"name": "call_tool"}, {}):
        assert host.call("call_tool", **wrong)["isError"]
    assert len(acme.events("tool.called", subject="call_tool", outcome="invalid")) == 2


def test_a_runbook_template_is_filled_in_and_completed(acme):
    uri = "runbook://services/{name}"
    acme.expose({"uri": uri, "text": "# {{ name }}", "suggest": {"name": ["Checkout", "search"]}}, "runbook")
    host, typed = (
        acme.host(),
        {"ref": {"type": "ref/resource", "uri": uri}, "argument": {"name": "name", "value": "ch"}},
    )
    assert host.rpc("resources/read", {"uri": "runbook://services/a%20b"})["contents"][0]["text"] == "# a b"
    assert host.rpc("completion/complete", typed)["completion"]["values"] == ["Checkout"]
    with pytest.raises(RpcFailure, match="no such"):
        acme.host("fay").rpc("completion/complete", typed)


def test_a_prompt_embeds_only_what_its_caller_may_read(acme):
    acme.put("runbook", {"uri": "runbook://draft", "text": "Not exposed"})
    acme.expose({"name": "follow", "arguments": [{"name": "u"}], "messages": [{"runbook": "{{ u }}"}]}, "prompt")

    def get(uri):
        return acme.host().rpc("prompts/get", {"name": "follow", "arguments": {"u": uri}})["messages"]

    assert get("runbook://checkout")[0]["content"]["resource"]["text"] == "# When checkout fails"
    with pytest.raises(RpcFailure, match="not found"):
        get("runbook://draft")


def test_an_asked_argument_goes_through_the_rules(acme, deploys):
    acme.edit("tool", "rollback", ask={"which": {"message": "Which service?", "arguments": ["name"]}})
    host, call = (
        acme.host(capabilities=FORMS),
        {"name": "rollback", "arguments": {"release": "v1", "operation_key": "k"}},
    )
    assert "'name' is a required" in text(acme.host().rpc("tools/call", call))
    state = host.rpc("tools/call", call)["requestState"]
    answer = {"which": {"action": "accept", "content": {"name": "checkout", "release": "other"}}}
    made = operation(host.rpc("tools/call", call | {"requestState": state, "inputResponses": answer}))
    arguments = acme.operation(made["id"]).arguments
    assert (made["status"], arguments["name"], arguments["release"]) == ("pending_approval", "checkout", "v1")


def test_a_result_that_breaks_the_output_schema_is_an_error(acme):
    for required, is_error in ((["version"], False), (["absent"], True)):
        acme.edit("tool", "get_service", output_schema={"type": "object", "required": required})
        assert acme.host().call("get_service", name="checkout")["isError"] is is_error


def test_nothing_deprecated_is_relayed_until_an_admin_allows_it():
    world = fixtures_tenant()
    host = world.host(capabilities={"sampling": {}})

    def logged(level):
        host.notifications.clear()
        host.rpc("tools/call", {"name": "test_logging_tool", "_meta": {LOG_LEVEL: level}})
        return len(host.notifications)

    assert (logged("info"), logged("error"), host.call("test_sampling")["resultType"]) == (3, 0, "input_required")
    for name in ("test_sampling", "test_logging_tool"):
        world.edit("tool", name, relay=[])
    assert (logged("info"), "has not turned on" in text(host.call("test_sampling"))) == (0, True)


def test_a_2025_host_that_refuses_sampling_ends_the_call():
    host = fixtures_tenant().host(version=LEGACY, capabilities={"sampling": {}})
    host.on_request = lambda request: host.respond(request["id"], None)
    with pytest.raises(RpcFailure, match="the host refused"):
        host.call("test_sampling")


def test_a_2025_hosts_log_level_is_kept_for_its_session():
    host = fixtures_tenant().host(version=LEGACY)
    host.rpc("logging/setLevel", {"level": "error"})
    other = host.but()
    for each in (host, other):
        each.call("test_logging_tool")
    assert (len(host.notifications), len(other.notifications)) == (0, 3)


@pytest.mark.parametrize(
    ("kind", "key", "changes", "words"),
    [
        ("tool", "rollback", {"ask": {"a": {"message": "?", "arguments": ["ticket_pin"]}}}, "not sensitive"),
        ("tool", "rollback", {"output_schema": {"type": "object"}}, "only a read"),
        ("tool", "get_service", {"requires_task": True}, "long_running"),
        ("tool", "get_service", {"name": "call_tool"}, "built-in"),
        (
            "tool",
            "get_service",
            {"input_schema": {"type": "object", "properties": {"name": {"x-mcp-header": "N"}}}},
            "x-mcp",
        ),
        ("runbook", "runbook://checkout", {"base64": True, "mime_type": "image/png"}, "base64"),
        ("prompt", "incident_review", {"messages": [{"text": "Both"}]}, "one of"),
        ("prompt", "incident_review", {"suggest": {"other": []}}, "no such argument"),
    ],
)
def test_what_could_not_work_is_refused_on_saving(acme, kind, key, changes, words):
    with pytest.raises(Invalid, match=words):
        acme.edit(kind, key, **changes)

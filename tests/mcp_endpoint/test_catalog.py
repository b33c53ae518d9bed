import pytest
from mcp_types.methods import validate_server_result

from tests.support.host import LEGACY, MODERN, RpcFailure, text

LISTS = ("tools/list", "resources/list", "resources/templates/list", "prompts/list")


@pytest.fixture(params=[MODERN, LEGACY, "2025-06-18", "2025-03-26"])
def host(acme, request):
    return acme.host(version=request.param)


def failure_of(host, method, params):
    with pytest.raises(RpcFailure) as failure:
        host.rpc(method, params)
    return failure.value


def test_every_result_fits_the_schema_of_its_revision(host):
    requests = [(method, {}) for method in LISTS] + [
        ("resources/read", {"uri": "runbook://checkout"}),
        ("prompts/get", {"name": "incident_review", "arguments": {"id": "1"}}),
        ("tools/call", {"name": "get_service", "arguments": {"name": "a"}}),
    ]
    for method, params in requests:
        result = host.rpc(method, params)
        validate_server_result(method, host.version, result)
        assert ("resultType" in result) == (host.version == MODERN)


def test_lists_are_sorted_private_and_the_same_each_time(acme):
    host = acme.host()
    assert host.tools() == [
        "get_service",
        "operation_status",
        "read_result",
        "read_runbook",
        "rollback",
        "search_runbooks",
        "submit_plan",
    ]
    for method in (*LISTS, "server/discover"):
        result = host.rpc(method)
        assert (result["cacheScope"], result["ttlMs"] > 0, result) == ("private", True, host.rpc(method))


def test_a_write_gains_a_required_operation_key(host):
    listed = {tool["name"]: tool for tool in host.rpc("tools/list")["tools"]}
    read, _, write = (listed[name] for name in ("get_service", "operation_status", "rollback"))
    assert write["inputSchema"]["required"] == ["name", "release", "operation_key"]
    assert (read["annotations"]["readOnlyHint"], write["annotations"]["readOnlyHint"]) == (True, False)
    assert "operation_key" not in read["inputSchema"]["properties"]


def test_a_prompt_keeps_its_arguments_as_text(host):
    result = host.rpc("prompts/get", {"name": "incident_review", "arguments": {"id": "{{ 7*7 }}"}})
    assert result["messages"][0]["content"]["text"] == "Review incident {{ 7*7 }}."
    assert "needs the argument id" in failure_of(host, "prompts/get", {"name": "incident_review"}).message


def test_wrong_arguments_are_a_result_that_says_what_to_correct(host, deploys):
    result = host.call("rollback", name=5)
    assert (result["isError"], deploys.received) == (True, [])
    for words in ('name: must be of type "string"', "'release' is a required", "'operation_key' is a required"):
        assert words in text(result)


def test_a_malformed_call_is_a_protocol_error(host):
    assert failure_of(host, "tools/call", {"name": "get_service", "arguments": []}).code == -32602


@pytest.mark.parametrize(
    ("method", "key", "name"),
    [
        ("tools/call", "name", "get_service"),
        ("prompts/get", "name", "incident_review"),
        ("resources/read", "uri", "runbook://checkout"),
    ],
)
def test_what_is_hidden_looks_like_what_does_not_exist(acme, method, key, name):
    acme.put("toolset", {"name": "empty", "groups": ["everyone"]})
    for host in (acme.host("ana"), acme.host("ben", toolset="empty"), acme.host("ana", toolset="oncall")):
        hidden, missing = failure_of(host, method, {key: name}), failure_of(host, method, {key: name + "x"})
        assert (hidden.code, hidden.message.replace(name, name + "x")) == (missing.code, missing.message)
        assert host.tools() == []
    assert len(acme.events(outcome="not_found")) == 6


def test_a_new_tool_is_unexposed_and_a_write(acme):
    row = acme.put("tool", {"name": "new", "connection": "deploys", "http": {"method": "GET", "path": "/"}})
    assert (row.kind, "new" in acme.host().tools()) == ("write", False)


def test_an_edit_binds_the_very_next_request(acme, host):
    assert not host.call("get_service", name="a")["isError"]
    acme.edit("member", acme.email("ben"), groups=[])
    assert host.tools() == []
    assert failure_of(host, "tools/call", {"name": "get_service"}).code == -32602


def test_each_call_and_read_is_audited_in_full(acme):
    acme.edit(
        "tool", "get_service", rules=[{"when": 'args.name == "vault"', "then": "deny", "message": "Ask security."}]
    )
    host = acme.host()
    assert "Ask security." in text(host.call("get_service", name="vault"))
    host.call("get_service", name="checkout")
    host.rpc("resources/read", {"uri": "runbook://checkout"})
    denied, allowed = acme.events("tool.called")
    assert (denied.outcome, denied.data["rule"]["number"], len(acme.upstream.received)) == ("denied", 1, 1)
    assert (allowed.actor, allowed.subject, allowed.outcome) == (acme.email("ben"), "get_service", "succeeded")
    assert (allowed.data["tool_version"], allowed.data["arguments"]) == (2, {"name": "checkout"})
    assert allowed.data["rule"] == {"number": None, "then": "allow"}
    assert (allowed.client[:6], len(allowed.data["trace_id"]), allowed.data["duration_ms"] > 0) == ("token:", 32, True)
    assert acme.events("runbook.read")[0].data["version"] == 1


def test_a_call_over_the_limit_gets_429_with_retry_after(acme):
    acme.edit("tenant", acme.slug, limits={"actor_calls_per_minute": 2})
    host, call = acme.host(), {"name": "get_service", "arguments": {"name": "a"}}
    # Five, so that one is refused even if the minute turns among them.
    refused = [r for r in (host.post("tools/call", call) for _ in range(5)) if r.status_code == 429]
    assert 0 < int(refused[0].headers["retry-after"]) <= 60
    assert acme.host("cho").post("tools/call", call).status_code == 200

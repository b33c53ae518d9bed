import pytest

from foundation.problems import Invalid
from tests.support.host import operation, text

TOOL = """
name: probe
kind: read
connection: deploys
http: {method: GET, path: "/items/{id}/detail"}
input_schema: {type: object, properties: {id: {}, pin: {}, tags: {}, on: {}, n: {}, nothing: {}}}
sensitive: [pin]
"""


@pytest.fixture
def host(acme):
    acme.expose(TOOL)
    return acme.host()


def test_arguments_fill_the_path_and_the_rest_go_into_the_query(host, deploys):
    host.call("probe", id="a b?d#é", tags=["x", "y&z"], on=True, n=1.5, nothing=None)
    assert deploys.received[0].path == "/items/a%20b%3Fd%23%C3%A9/detail?tags=x&tags=y%26z&on=true&n=1.5"


def test_a_path_value_holds_a_slash_only_where_an_admin_allowed_it(acme, host, deploys):
    http = {"method": "GET", "path": "/items/{id}", "parameters": {"id": {"in": "path", "slashes": True}}}
    acme.edit("tool", "probe", http=http)
    assert host.call("probe", id="a/../b")["isError"]
    host.call("probe", id="group/project")
    assert [request.path for request in deploys.received] == ["/items/group%2Fproject"]


@pytest.mark.parametrize(
    "value", ["", ".", "..", "../../admin", "a/../b", "..\\a", "..;x", "5/keys", "a\\b", None, ["a"]]
)
def test_no_argument_reaches_another_path(host, deploys, value):
    result = host.call("probe", id=value)
    assert (result["isError"], "id:" in text(result), deploys.received) == (True, True, [])


def test_a_write_gets_a_json_body_and_an_idempotency_key_but_not_the_operation_key(acme, deploys):
    result = acme.host().call("rollback", name="sandbox", release="v41", operation_key="k")
    (write,) = deploys.writes
    assert (write.path, write.json) == ("/services/sandbox/rollback", {"release": "v41"})
    assert (write.headers["Idempotency-Key"], write.headers["If-Match"]) == (operation(result)["id"], '"7"')


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        (None, "Authorization", None),
        ({"type": "bearer", "secret_env": "DEPLOYS_TOKEN"}, "Authorization", "Bearer from-the-environment"),
        ({"type": "header", "header": "X-Key", "secret": "abcd"}, "X-Key", "abcd"),
        ({"type": "basic", "username": "u", "secret": "pass"}, "Authorization", "Basic dTpwYXNz"),
    ],
)
def test_the_service_gets_its_own_credential_and_never_the_hosts(acme, host, deploys, monkeypatch, auth, header, value):
    monkeypatch.setenv("DEPLOYS_TOKEN", "from-the-environment")
    acme.edit("connection", "deploys", auth=auth)
    host.call("probe", id=1)
    assert deploys.received[0].headers[header] == value
    assert host.token not in str(deploys.received[0].headers)


def test_a_missing_credential_is_a_tool_error_and_nothing_is_sent(acme, host, deploys):
    acme.edit("connection", "deploys", auth={"type": "bearer", "secret_env": "NOT_SET_ANYWHERE"})
    assert "no credential" in text(host.call("probe", id=1))
    assert deploys.received == []


@pytest.mark.parametrize("status", [200, 400, 500])
def test_echoed_secrets_reach_neither_the_host_nor_the_log(acme, host, deploys, status):
    deploys.on_read = lambda request: (status, {"saw": [request.headers["Authorization"], request.path]})
    seen = str(host.call("probe", id=1, pin="pin-4821")) + str([event.as_json() for event in acme.events()])
    assert "[masked]" in seen
    assert "upstream-secret-123" not in seen
    assert "pin-4821" not in seen


def test_the_services_401_is_a_tool_error_and_not_ours(host, deploys):
    deploys.on_read = lambda request: (401, {})
    assert "an admin must renew it" in text(host.call("probe", id=1))


def test_a_private_address_needs_the_operators_grant(acme, host, deploys):
    acme.edit("tenant", acme.slug, private_networks=[])
    assert "private_networks" in text(host.call("probe", id=1))
    assert deploys.received == []


def test_text_and_structured_content_each_stand_alone(host, deploys):
    deploys.on_read = lambda request: (200, ["é"])
    result = host.call("probe", id=1)
    assert (text(result), result["structuredContent"]) == ('["é"]', {"result": ["é"]})


def test_an_oversized_result_is_cut_with_a_note(host, deploys):
    deploys.on_read = lambda request: (200, {"text": "x" * 100_000})
    result = host.call("probe", id=1)
    assert len(text(result)) < 40_000
    assert "[Cut: the result has 100,012 characters" in text(result)
    assert "structuredContent" not in result


def test_trace_context_goes_into_the_event_and_on_to_the_service(acme, host, deploys):
    trace = "0af7651916cd43dd8448eb211c80319c"
    meta = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    host.rpc("tools/call", {"name": "probe", "arguments": {"id": 1}, "_meta": meta})
    assert deploys.received[0].headers["traceparent"].startswith(f"00-{trace}-")
    assert acme.events("tool.called")[0].data["trace_id"] == trace


def test_an_echoed_secret_is_masked_in_its_escaped_spellings_too(host, deploys):
    deploys.on_read = lambda request: (200, {"path": request.path, "pin": 'pa"ss\\word'})
    assert "word" not in str(host.call("probe", id=1, pin='pa"ss\\word'))


@pytest.mark.parametrize(
    ("charset", "body", "expected"), [("ISO-8859-1", b"caf\xe9", "café"), ("utf-7", b"+2AA-", "+2AA-")]
)
def test_only_a_real_character_set_is_honoured(host, deploys, charset, body, expected):
    deploys.on_read = lambda request: (200, body, {"Content-Type": f"text/plain; charset={charset}"})
    assert text(host.call("probe", id=1)) == expected


def test_an_undeclared_argument_is_neither_passed_on_nor_logged(acme, deploys):
    assert "ticketPin: not a known name" in text(acme.host().call("get_service", name="a", ticketPin="pin-4821"))
    assert (deploys.received, acme.events("tool.called")[0].data["arguments"]["ticketPin"]) == ([], "[masked]")


def test_select_gives_hosts_only_a_part_and_never_falls_back_to_the_whole(acme, host, deploys):
    acme.edit("tool", "probe", http={"method": "GET", "path": "/", "select": "sort_by(items, &n)[].{n: n}"})
    deploys.on_read = lambda request: (200, {"items": [{"n": 2, "private": "x"}, {"n": 1}]})
    assert host.call("probe")["structuredContent"] == {"result": [{"n": 1}, {"n": 2}]}
    for body in ({"items": "private"}, b"private"):
        deploys.on_read = lambda request, body=body: (200, body)
        assert "private" not in text(host.call("probe"))


@pytest.mark.parametrize(
    "http",
    [
        {"select": "[@,@] | [@,@] | [@,@]"},
        {"select": "to_string(@)"},
        {"select": "a["},
        *(
            {"parameters": {"id": {"in": "header", "name": name}}}
            for name in ("Host", "authorization", "X_Forwarded_For", "a b")
        ),
    ],
)
def test_a_mapping_that_could_stall_or_redirect_is_refused(acme, host, http):
    with pytest.raises(Invalid):
        acme.edit("tool", "probe", http={"method": "GET", "path": "/", **http})


def test_an_image_passes_as_an_image(host, deploys):
    deploys.on_read = lambda request: (200, b"\x89PNG", {"Content-Type": "image/png"})
    assert host.call("probe", id=1)["content"] == [{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}]

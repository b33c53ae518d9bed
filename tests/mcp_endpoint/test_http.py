import pytest
from django.db import OperationalError

from audit import log
from tests.support.host import LEGACY, MODERN, RpcFailure, http


@pytest.fixture
def host(acme):
    return acme.host()


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize(
    "headers",
    [
        {"MCP-Protocol-Version": LEGACY},
        {"MCP-Protocol-Version": None},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": None},
        {"Mcp-Name": "rollback"},
        {"Mcp-Name": None},
    ],
)
def test_headers_must_agree_with_the_body(host, deploys, headers):
    response = host.post("tools/call", {"name": "get_service", "arguments": {"name": "a"}}, headers)
    assert (error_of(response), deploys.received) == ((400, -32020), [])


def test_an_unsupported_version_is_told_the_supported_ones(host):
    meta = {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    response = host.post("tools/list", {"_meta": meta}, {"MCP-Protocol-Version": "2099-01-01"})
    assert error_of(response) == (400, -32022)
    assert MODERN in response.json()["error"]["data"]["supported"]


def test_a_modern_request_needs_its_meta(host):
    body, headers = host.build("tools/list")
    assert error_of(http.post(host.url, json=body | {"params": {}}, headers=headers)) == (400, -32602)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"{", (400, -32700)),
        (b"[]", (400, -32600)),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', (400, -32600)),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}', (400, -32600)),
        (b'{"a":' * 100 + b"1" + b"}" * 100, (400, -32700)),
        (b" " * (2**20 + 1), (413, -32600)),
    ],
    ids=["broken", "empty batch", "null id", "list params", "deep", "large"],
)
def test_a_malformed_body_is_refused(host, body, expected):
    assert (
        error_of(http.post(host.url, content=body, headers=host.headers() | {"Content-Type": "application/json"}))
        == expected
    )


def test_an_unknown_method_is_a_404_only_where_that_does_not_mean_a_lost_session(host):
    assert error_of(host.post("nothing/here")) == (404, -32601)
    assert error_of(host.but(version=LEGACY).post("nothing/here")) == (200, -32601)


def test_foreign_hosts_and_origins_are_refused(host, origin, settings):
    assert host.post("tools/list", headers={"Host": "evil.example"}).status_code == 421
    for page in ("https://evil.example", "null", "http://127.0.0.1.evil.example"):
        assert host.post("tools/list", headers={"Origin": page}).status_code == 403
    settings.SIGNALBOX_BROWSER_ORIGINS = ["https://chat.example"]
    for page in (origin, "http://localhost:6274", "https://chat.example"):
        response = host.post("tools/list", headers={"Origin": page})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, page)


def test_a_public_installation_answers_only_to_its_own_name(host, settings):
    settings.SIGNALBOX_URL = "https://gw.example"
    assert host.post("tools/list").status_code == 421
    assert host.post("tools/list", headers={"Host": "GW.example:443"}).status_code == 200
    assert host.post("tools/list", headers={"Host": "gw.example", "Origin": "http://localhost"}).status_code == 403


def test_both_spellings_of_the_url_work_without_a_redirect(host):
    assert host.but(url=host.url + "/").tools() == host.tools()


@pytest.mark.parametrize(
    ("asked", "agreed"), [*((v, v) for v in (LEGACY, "2025-06-18", "2025-03-26")), ("2024-11-05", LEGACY)]
)
def test_initialize_echoes_a_version_that_we_speak(host, asked, agreed):
    assert host.but(version=asked).initialize()["protocolVersion"] == agreed


def test_a_session_id_grants_nothing(acme):
    ben, cho = acme.host(version=LEGACY), acme.host("cho", version=LEGACY)
    ben.initialize()
    cho.session = ben.session
    assert cho.post("tools/list").status_code == 404
    assert ben.post("tools/list", headers={"Authorization": None}).status_code == 401
    assert ben.post("tools/list", headers={"Mcp-Session-Id": ben.session[:-2] + "AA"}).status_code == 404


def test_no_audit_no_answer(host, deploys, monkeypatch):
    def broken(entry):
        raise OperationalError("the database is down")

    monkeypatch.setattr(log, "_draft", broken)
    for tool, arguments in (("get_service", {}), ("rollback", {"release": "v1", "operation_key": "k"})):
        with pytest.raises(RpcFailure) as failure:
            host.call(tool, name="sandbox", **arguments)
        assert failure.value.status == 503
    assert deploys.writes == []

"""OAuth with an upstream service: discovery, each kind of client, and what real token endpoints do."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from connectors.auth import clients
from connectors.models import UpstreamGrant
from foundation.problems import Invalid
from tests.support.database import everything_stored
from tests.support.host import http, text
from tests.support.importing import sync
from tests.support.oauth_server import tickets_server
from tests.support.upstream import Upstream
from tests.support.world import hidden_fields


def begin(world, name="ben", connection="tickets"):
    browser, page = world.browser(name), f"/t/{world.slug}/connect/{connection}/{world.actor(name).member_id}"
    response = browser.post(page, hidden_fields(browser.get(page)))
    return browser, response.url


def sign_in(world, name="ben"):
    browser, url = begin(world, name)
    back = urlsplit(re.search(r'href="(.+)"', http.get(url, follow_redirects=True).text)[1])
    return browser.get(f"{back.path}?{back.query}", follow=True).text


@pytest.fixture
def tickets(acme, start):
    server = start(tickets_server())
    acme.put(
        "connection", {"name": "tickets", "type": "mcp", "url": f"{server.url}/mcp", "auth": {"type": "user_oauth"}}
    )
    assert "It is connected" in sign_in(acme)
    sync(acme, "tickets", "--publish-to", "oncall", "--user", acme.email("ben"))
    return server.provider


def test_an_sdk_server_is_connected_from_its_url_with_one_client_for_everyone(acme, tickets):
    assert "not connected" in text(acme.host("eve").call("my_scopes"))
    sign_in(acme, "eve")
    tickets.tokens.clear()
    assert [text(acme.host(name).call("my_scopes")) for name in ("ben", "eve")] == ["tickets"] * 2
    [client] = tickets.clients.values()
    assert client.client_secret not in everything_stored()
    assert [event.data["client_id"] for event in acme.events("connection.discovered")] == [client.client_id]


def test_a_server_that_has_forgotten_the_client_gets_a_new_registration(acme, tickets):
    tickets.tokens.clear()
    tickets.clients.clear()
    assert "not connected" in text(acme.host().call("my_scopes"))
    sign_in(acme)
    assert text(acme.host().call("my_scopes")) == "tickets"


class Service(Upstream):
    """An MCP server's challenge and metadata, and a token endpoint that answers as `token` says."""

    def __init__(self):
        super().__init__()
        self.forms, self.token = [], lambda form, request: (200, {"access_token": "granted"})
        self.about = {"resource": f"{self.url}/mcp", "authorization_servers": [f"{self.url}/realm"]}
        self.metadata = {
            "issuer": f"{self.url}/realm",
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "code_challenge_methods_supported": ["S256"],
        }

    def answer(self, request):
        if request.path == "/token":
            self.forms.append(dict(parse_qsl(request.body.decode())))
            return self.token(self.forms[-1], request)
        documents = {"/about": self.about, "/realm/.well-known/openid-configuration": self.metadata}
        if request.path == "/mcp":
            return 401, {}, {"WWW-Authenticate": f'Bearer resource_metadata="{self.url}/about", scope="a b"'}
        return (200, documents[request.path]) if request.path in documents else (404, {})


@pytest.fixture
def service(start):
    return start(Service())


def discovered(world, service, **auth):
    world.put(
        "connection",
        {"name": "tickets", "type": "mcp", "url": f"{service.url}/mcp", "auth": {"type": "user_oauth", **auth}},
    )


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def come_back(browser, url, **answer):
    query = query_of(url)
    return browser.get(
        urlsplit(query["redirect_uri"]).path, {"state": query["state"]} | (answer or {"code": "c"}), follow=True
    ).text


def test_a_given_client_uses_the_discovered_urls_and_its_secret_never_follows_new_ones(acme, service, start):
    discovered(acme, service, client_id="ours", secret="client-secret")
    browser, url = begin(acme)
    assert query_of(url).items() >= {"client_id": "ours", "scope": "a b", "resource": f"{service.url}/mcp"}.items()
    elsewhere = start(Upstream())
    service.metadata["token_endpoint"] = f"{elsewhere.url}/token"
    assert "It is connected" in come_back(browser, url)
    assert ("It is connected" in come_back(*begin(acme, "eve")), elsewhere.received) == (True, [])
    discovered(acme, service, client_id="ours", registration="dynamic")
    browser, url = begin(acme)
    assert ("now names another authorization server" in browser.get(url).text, elsewhere.received) == (True, [])


def test_our_own_metadata_document_is_the_client_where_it_is_supported(acme, service, monkeypatch):
    monkeypatch.setattr(clients, "absolute", lambda path: f"https://signalbox.example{path}")
    service.metadata |= {
        "client_id_metadata_document_supported": True,
        "registration_endpoint": f"{service.url}/register",
    }
    discovered(acme, service)
    browser, url = begin(acme)
    query = query_of(url)
    document = acme.browser("eve").get(urlsplit(query["client_id"]).path).json()
    assert (document["client_id"], document["redirect_uris"]) == (query["client_id"], [query["redirect_uri"]])
    assert "It is connected" in come_back(browser, url)
    assert service.forms[0]["client_id"] == query["client_id"]


@pytest.mark.parametrize(
    ("about", "metadata", "words"),
    [
        ({}, {}, "does not let clients register themselves"),
        ({"resource": "https://other.example/mcp"}, {}, "for another server"),
        ({}, {"issuer": "https://other.example"}, "names another issuer"),
        ({}, {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({}, {"authorization_endpoint": "javascript:alert(1)"}, "not an https"),
    ],
)
def test_metadata_that_cannot_be_used_is_refused_with_the_reason(acme, service, about, metadata, words):
    service.about |= about
    service.metadata |= metadata
    discovered(acme, service)
    browser, url = begin(acme)
    assert words in browser.get(url).text


def given(world, service, kind="user_oauth", **more):
    urls = {"token_url": f"{service.url}/token"} | (
        {"authorize_url": f"{service.url}/authorize"} if kind == "user_oauth" else {}
    )
    world.edit(
        "connection", "deploys", auth={"type": kind, "client_id": "us", "secret": "client-secret", **urls, **more}
    )


def test_the_secret_goes_in_the_body_if_the_server_wants_that_with_extra_parameters(acme, service):
    service.token = lambda form, request: (
        (200, {"access_token": "t"}) if "client_secret" in form else (400, {"status": "BAD_CLIENT_ID"})
    )
    given(acme, service, "client_credentials", parameters={"audience": "https://api.example"})
    assert not acme.host().call("get_service", name="a")["isError"]
    assert service.forms[-1]["audience"] == "https://api.example"
    with pytest.raises(Invalid, match="sets redirect_uri itself"):
        given(acme, service, parameters={"redirect_uri": "https://other.example"})


def test_resource_can_be_left_out(acme, service):
    discovered(acme, service, client_id="ours", parameters={"resource": ""})
    browser, url = begin(acme)
    come_back(browser, url)
    assert "resource" not in query_of(url) | service.forms[0]


def test_the_providers_error_code_is_shown(acme, service):
    service.token = lambda form, request: (400, {"error": "invalid_scope"})
    given(acme, service, "client_credentials")
    assert "invalid_scope" in text(acme.host().call("get_service", name="a"))
    given(acme, service)
    assert "admin_consent_required" in come_back(*begin(acme, connection="deploys"), error="admin_consent_required")


def test_a_grant_that_is_refused_with_http_200_is_dropped(acme, service):
    service.token = lambda form, request: (
        200,
        {"access_token": "t", "refresh_token": "r", "expires_in": 0}
        if "code" in form
        else {"error": "bad_refresh_token"},
    )
    given(acme, service)
    come_back(*begin(acme, connection="deploys"))
    assert "not connected" in text(acme.host().call("get_service", name="a"))
    with acme.scope():
        assert not UpstreamGrant.objects.exists()


def test_an_answer_from_another_issuer_is_not_used(acme, service):
    given(acme, service)
    assert "did not come from" in come_back(*begin(acme, connection="deploys"), code="c", iss="https://other.example")
    service.metadata["authorization_response_iss_parameter_supported"] = True
    discovered(acme, service, client_id="ours")
    assert ("did not come from" in come_back(*begin(acme)), service.forms) == (True, [])

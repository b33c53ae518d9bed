"""Each major host's way of signing in, as its documentation and published metadata describe it."""

import re
from dataclasses import dataclass, field

import pytest

from tests.support.host import LEGACY, MODERN, Host, http
from tests.support.oauth import SignIn, assertion, register, returned

BASIC = ["authorization_code", "refresh_token"]
DEVICE, JWT_BEARER = (f"urn:ietf:params:oauth:grant-type:{name}" for name in ("device_code", "jwt-bearer"))
LOOPBACK = ["http://localhost/callback", "http://127.0.0.1/callback"]
CURSOR = ["cursor://anysphere.cursor-mcp/oauth/callback", "https://www.cursor.com/agents/mcp/oauth/callback"]
VS_CODE = ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"]
CHATGPT = {
    "token_endpoint_auth_method": "private_key_jwt",
    "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
}


@dataclass
class Shape:
    way: str
    registered: list
    redirect: str = ""
    metadata: dict = field(default_factory=dict)
    # A template over the scopes in the challenge and in the server's metadata.
    scope: str = "{challenge}"
    # Where it sends `resource`, and with what ending.
    resource: tuple = ("authorize", "token", "refresh")
    slash: str = ""
    version: str = LEGACY
    signs: bool = False


HOSTS = {
    "claude.ai": Shape(
        "document",
        ["https://claude.ai/api/mcp/auth_callback"],
        metadata={"grant_types": [*BASIC, JWT_BEARER]},
        scope=" {challenge} offline_access",
        version=MODERN,
    ),
    "claude.ai by registration": Shape("register", ["https://claude.ai/api/mcp/auth_callback"], slash="/"),
    "Claude Code": Shape(
        "document", LOOPBACK, "http://localhost:51234/callback", scope="{challenge} offline_access", version=MODERN
    ),
    "ChatGPT": Shape(
        "document", ["https://chatgpt.com/connector_platform_oauth_redirect"], metadata=CHATGPT, signs=True
    ),
    "ChatGPT choosing none": Shape(
        "document", ["https://chatgpt.com/connector_platform_oauth_redirect"], metadata=CHATGPT
    ),
    "Codex": Shape(
        "document",
        LOOPBACK,
        "http://127.0.0.1:40001/callback",
        {"application_type": "native"},
        "{server}",
        ("authorize", "token"),
        version="2025-06-18",
    ),
    "VS Code": Shape("document", VS_CODE, "http://127.0.0.1:33418/", {"grant_types": [*BASIC, DEVICE]}),
    "VS Code by registration": Shape(
        "register", [*VS_CODE, "http://127.0.0.1/"], "http://127.0.0.1:5000/", {"grant_types": [*BASIC, DEVICE]}
    ),
    "Cursor": Shape(
        "register",
        [*CURSOR, "http://localhost:8787/callback"],
        "http://localhost:8787/callback",
        {"application_type": "web"},
    ),
    "Cursor with its own scheme": Shape("register", CURSOR[:1]),
    "Cursor by document": Shape("document", ["http://localhost:8787/callback", CURSOR[1]]),
    "Copilot CLI": Shape("document", VS_CODE[:1], "http://127.0.0.1:61000/"),
    "Gemini CLI": Shape(
        "register",
        ["http://localhost:7777/oauth/callback"],
        metadata={"scope": ""},
        scope="{server}",
        version="2025-06-18",
    ),
    "mcp-remote": Shape(
        "register",
        ["http://localhost:3335/oauth/callback"],
        metadata={"software_id": "x"},
        scope="openid email profile",
        resource=(),
    ),
    "Inspector": Shape("register", ["http://127.0.0.1:6276/oauth/callback"], metadata={"scope": ""}, scope=""),
}


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_discovers_signs_in_calls_and_refreshes(acme, publisher, origin, name):
    shape = HOSTS[name]
    url = f"{origin}/t/{acme.slug}/mcp{shape.slash}"
    refusal = Host(url, None, shape.version).post("tools/list")
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', refusal.headers["www-authenticate"]))
    assert (refusal.status_code, "error" in challenge) == (401, False)
    resource = http.get(challenge["resource_metadata"]).json()
    server = http.get(resource["authorization_servers"][0] + "/.well-known/oauth-authorization-server").json()
    assert (resource["resource"], resource["scopes_supported"], server["issuer"]) == (url, [challenge["scope"]], origin)
    assert server["client_id_metadata_document_supported"]
    assert {"none", "private_key_jwt"} <= set(server["token_endpoint_auth_methods_supported"])

    metadata = {
        "client_name": name,
        "redirect_uris": shape.registered,
        "grant_types": BASIC,
        "token_endpoint_auth_method": "none",
    }
    if shape.way == "document":
        client_id = publisher.publish(**metadata | shape.metadata, jwks_uri=f"{publisher.url}/jwks.json")
    else:
        client_id = register(**metadata | shape.metadata).json()["client_id"]

    def extras(step):
        proof = assertion(client_id, aud=server["token_endpoint"]) if shape.signs and step != "authorize" else {}
        return {"resource": url if step in shape.resource else None, **proof}

    flow = SignIn(acme, client_id, shape.redirect or shape.registered[0])
    scope = shape.scope.format(challenge=challenge["scope"], server=" ".join(server["scopes_supported"]))
    query = {"scope": scope, "prompt": "consent", **extras("authorize")}
    offer = re.search(r'name="offer" value="([^"]+)"', flow.page(**query).text)[1]
    consented = flow.allow({"offer": offer}, **query)
    back = returned(consented)
    assert (consented.url.partition("?")[0], back["state"], back["iss"]) == (flow.redirect_uri, "s 1&", origin)

    tokens = flow.redeem(back["code"], **extras("token")).json()
    for _ in range(2):
        assert not Host(url, tokens["access_token"], shape.version).call("get_service", name="a")["isError"]
        tokens = flow.refresh(tokens, scope=scope, **extras("refresh")).json()
    assert (tokens["scope"], tokens["expires_in"]) == ("mcp", 3600)
    assert {event.client for event in acme.events("tool.called")} == {client_id}

"""Other people's clients, and a real browser."""

import re
from urllib.parse import urlsplit

import pytest
from mcp import Client
from mcp.client.oauth import ClientCredentialsAuth

from access import clients
from access.people.links import signin_link
from tests.support.host import http
from tests.support.node import node
from tests.support.oauth import CALLBACK, SignIn, register
from tests.support.processes import free_port
from tests.support.upstream import Upstream

pytestmark = pytest.mark.once

CONFORMANCE = "node_modules/@modelcontextprotocol/conformance/dist/index.js"


def consent_for(world, process):
    url = urlsplit(re.search(r"http\S+/oauth/authorize\S+", process.output)[0])
    form = {"allow": "", "offer": f"{world.slug} /t/{world.slug}/mcp"}
    http.get(world.browser("ben").post(f"{url.path}?{url.query}", form).url)


@pytest.mark.parametrize("by_document", [True, False])
def test_the_typescript_client_signs_in_from_the_url_alone_and_refreshes(acme, publisher, origin, by_document):
    document = [publisher.publish()] * by_document
    with node("client.mjs", f"{origin}/t/{acme.slug}/mcp", *document) as client:
        consent_for(acme, client.says("waiting"))
        client.says(f"release v42 as {document[0] if by_document else 'dcr_'}")
    assert len(acme.events("token.refreshed")) == 1


def test_the_conformance_suites_authorization_scenarios_pass(acme, origin):
    # A public client, because the suite sends no secret to a server that also offers `none`.
    with acme.scope():
        made = clients.pre_register(name="Suite", redirect_uris=[CALLBACK], confidential=False, by=acme.actor("ana"))
    options = ["--url", origin, "--port", free_port(), "--client-id", made.client_id]
    with node(CONFORMANCE, "authorization", *options) as suite:
        consent_for(acme, suite.says("Waiting up to"))
        assert suite.process.wait(60) == 0, suite.output
    assert re.search(r"Total: [1-9]\d* passed, 0 failed", suite.output), suite.output
    assert len(acme.events("token.issued")) == 1


@pytest.fixture
def bot(acme):
    account = acme.put("service_account", {"name": "bot", "owner": acme.email("cho"), "groups": ["sre"]})
    with acme.scope():
        return clients.issue_service_credentials(account, by=acme.actor("cho"))


@pytest.mark.anyio
async def test_the_python_client_uses_client_credentials(acme, bot, origin):
    url = f"{origin}/t/{acme.slug}/mcp"
    auth = ClientCredentialsAuth(url, issuer=origin, client_id=bot.client_id, client_secret=bot.secret, scopes=[])
    async with Client(url, auth=auth) as client:
        assert not (await client.call_tool("get_service", {"name": "a"})).is_error


@pytest.fixture
def link(acme):
    return signin_link(acme.user("ben"), by="tests")


@pytest.fixture
def hopping(acme, start, origin):
    """A consent URL whose callback redirects on to a third origin."""
    callback, app = start(Upstream()), start(Upstream())
    callback.answer = lambda request: (302, b"", {"Location": f"{app.url}/opened"})
    uri = f"{callback.url}/callback"
    return origin + SignIn(acme, register(redirect_uris=[uri]).json()["client_id"], uri).url(), f"{app.url}/opened"


@pytest.mark.anyio
async def test_allow_works_in_chromium_even_when_the_callback_hops_on(link, hopping, browser):
    page = await browser.open(link)
    await page.goto(hopping[0])
    await page.click("button[name=allow]")
    await page.wait_for_url(hopping[1])
    assert browser.errors == []


@pytest.mark.anyio
async def test_a_passkey_is_added_and_then_signs_in(link, browser):
    # A passkey belongs to a host name, never to an IP address.
    page = await browser.open(link.replace("127.0.0.1", "localhost"))
    device = await page.context.new_cdp_session(page)
    await device.send("WebAuthn.enable")
    features = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    await device.send(
        "WebAuthn.addVirtualAuthenticator", {"options": {"protocol": "ctap2", "transport": "internal", **features}}
    )
    base = page.url.removesuffix("/admin/")

    await page.click("text=Password")
    for field in ("password1", "password2"):
        await page.fill(f"[name={field}]", "a long enough password")
    await page.click("main button[type=submit]")
    await page.goto(f"{base}/accounts/2fa/webauthn/add/")
    await page.fill("[name=password]", "a long enough password")
    await page.click("main button[type=submit]")
    await page.check("[name=passwordless]")
    await page.click("#mfa_webauthn_add")
    await page.wait_for_selector("text=Security key added")

    await page.context.clear_cookies()
    await page.goto(f"{base}/admin/")
    await page.click("text=Use a passkey")
    await page.wait_for_selector("h1:text('Overview')")
    assert browser.errors == []

import base64
import hashlib
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest

from connectors.models import UpstreamGrant
from gateway.models import Operation
from tests.support import template
from tests.support.host import LINKS, operation, text
from tests.support.processes import Server, alone, signalbox
from tests.support.upstream import Upstream
from tests.support.world import hidden_fields, run_worker


class TokenServer(Upstream):
    """Each refresh token works once."""

    def __init__(self):
        super().__init__()
        self.issued, self.lifetime = 0, 3600

    def answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        self.stopping.wait(0.1)
        if form.get("refresh_token", f"refresh-{self.issued}") != f"refresh-{self.issued}":
            return 400, {"error": "invalid_grant"}
        self.issued += 1
        return 200, {
            "access_token": f"access-{self.issued}",
            "refresh_token": f"refresh-{self.issued}",
            "expires_in": self.lifetime,
        }


@pytest.fixture
def tokens(start):
    return start(TokenServer())


def use(world, kind, tokens=None):
    oauth = (
        {"token_url": f"{tokens.url}/token", "client_id": "us", "secret": "client-secret", "scopes": "a b"}
        if tokens
        else {}
    )
    oauth |= {"authorize_url": f"{tokens.url}/authorize"} if kind == "user_oauth" else {}
    world.edit("connection", "deploys", auth={"type": kind, **oauth})


def link_of(world, name):
    return urlsplit(re.search(r"http\S+", text(world.host(name).call("get_service", name="a")))[0]).path


def connect(world, name, **form):
    browser, link = world.browser(name), link_of(world, name)
    response = browser.post(link, hidden_fields(browser.get(link)) | form)
    if not form:
        query = dict(parse_qsl(urlsplit(response.url).query))
        browser.get(urlsplit(query["redirect_uri"]).path, {"code": "c", "state": query["state"]})
        return query
    return None


def bearers(deploys):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in deploys.received]


def many_reads(world):
    host = world.host()
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: host.call("get_service", name="a")["isError"], range(8)))


def test_client_credentials_are_fetched_once_and_renewed_after_a_401(acme, deploys, tokens):
    use(acme, "client_credentials", tokens)
    assert not any(many_reads(acme))
    (request,) = tokens.received
    assert (request.body, request.headers["Authorization"]) == (
        b"grant_type=client_credentials&scope=a+b",
        "Basic dXM6Y2xpZW50LXNlY3JldA==",
    )
    deploys.on_read = lambda request: (
        (401, {}) if "access-1" in request.headers["Authorization"] else deploys.read(request)
    )
    assert (any(many_reads(acme)), tokens.issued) == (False, 2)


def test_a_write_goes_again_with_a_renewed_token_but_only_once(acme, deploys, tokens):
    use(acme, "client_credentials", tokens)
    deploys.on_write = lambda request: (401, {})
    assert (acme.status(acme.ask(name="sandbox")), len(deploys.writes), tokens.issued) == ("failed", 2, 3)
    deploys.on_write = lambda request: (401, {}) if "access-3" in request.headers["Authorization"] else (200, {})
    acme.decide("cho", asked := acme.ask())
    run_worker()
    assert (acme.status(asked), len(deploys.writes), tokens.issued) == ("succeeded", 4, 4)


def test_someone_who_is_not_connected_gets_a_link_that_only_they_can_complete(acme, other, deploys):
    use(acme, "user_key")
    result = acme.host().call("rollback", name="a", release="1", operation_key="k")
    link = link_of(acme, "ben")
    assert (result["isError"], link in text(result), deploys.received) == (True, True, [])
    form = {"key": "stolen", "version": 2}
    assert [browser.post(link, form).status_code for browser in (acme.browser("ana"), other.browser("ben"))] == [
        403,
        404,
    ]
    with acme.scope():
        assert (Operation.objects.count(), UpstreamGrant.objects.count()) == (0, 0)


def test_a_host_with_links_is_asked_to_open_it_and_the_call_then_goes_on(acme, deploys):
    use(acme, "user_key")
    host, call = acme.host(capabilities=LINKS), {"name": "get_service", "arguments": {"name": "a"}}
    asked = host.rpc("tools/call", call)
    ((key, question),) = asked["inputRequests"].items()
    retry = call | {"requestState": asked["requestState"]}
    assert question["params"]["url"] in text(
        host.rpc("tools/call", retry | {"inputResponses": {key: {"action": "decline"}}})
    )
    threading.Timer(0.3, connect, [acme, "ben"], {"key": "bens-key"}).start()
    assert not host.rpc("tools/call", retry | {"inputResponses": {key: {"action": "accept"}}})["isError"]
    assert set(bearers(deploys)) == {"bens-key"}


def test_a_key_that_the_service_refuses_is_not_kept(acme, deploys):
    use(acme, "user_key")
    deploys.answer = lambda request: (401, {})
    browser, link = acme.browser("ben"), link_of(acme, "ben")
    page = browser.post(link, hidden_fields(browser.get(link)) | {"key": "wrong"}, follow=True).text
    assert ("refused that key" in page, "Your key is saved" in page) == (True, False)


def test_an_approved_operation_runs_with_the_requesters_credential(acme, deploys):
    use(acme, "user_key")
    connect(acme, "ben", key=" bens-key\n")
    connect(acme, "cho", key="chos-key")
    deploys.received.clear()
    asked = acme.ask()
    page = acme.browser("cho").get(acme.page(asked)).text
    acme.decide("cho", asked)
    run_worker()
    assert (acme.status(asked), set(bearers(deploys))) == ("succeeded", {"bens-key"})
    assert "bens-key" not in page + str([event.as_json() for event in acme.events()])


def test_a_person_signs_in_with_pkce_and_refreshes_take_turns(acme, deploys, tokens):
    use(acme, "user_oauth", tokens)
    tokens.lifetime = 0
    query = connect(acme, "ben")
    verifier = dict(parse_qsl(tokens.received[0].body.decode()))["code_verifier"]
    assert query["code_challenge"] == base64.urlsafe_b64encode(
        hashlib.sha256(verifier.encode()).digest()
    ).decode().rstrip("=")
    tokens.lifetime = 3600
    assert (any(many_reads(acme)), len(tokens.received), set(bearers(deploys))) == (False, 2, {"access-2"})


def test_any_refused_refresh_gives_the_link(acme, tokens):
    use(acme, "user_oauth", tokens)
    link, tokens.lifetime = link_of(acme, "ben"), 0
    connect(acme, "ben")
    tokens.answer = lambda request: (200, {"error": "bad_refresh_token"})
    assert link in text(acme.host().call("get_service", name="a"))


def test_a_callback_counts_only_for_the_person_who_began_it(acme, tokens):
    use(acme, "user_oauth", tokens)
    browser, link = acme.browser("ben"), link_of(acme, "ben")
    query = dict(parse_qsl(urlsplit(browser.post(link, {"version": 2}).url).query))
    callback = urlsplit(query["redirect_uri"]).path
    acme.browser("cho").get(callback, {"code": "c", "state": query["state"]})
    browser.get(callback, {"code": "c", "state": "another"})
    assert tokens.received == []


def test_a_dead_credential_gives_a_link_to_connect_again(acme, deploys, tokens):
    use(acme, "user_oauth", tokens)
    connect(acme, "ben")
    tokens.issued, deploys.on_read = 99, lambda request: (401, {})
    assert "/connect/deploys/" in link_of(acme, "ben")
    assert (len(deploys.received), len(tokens.received)) == (1, 2)


@pytest.mark.parametrize("change", ["path", "origin", "token_url"])
def test_credentials_are_dropped_when_they_would_go_elsewhere(acme, deploys, tokens, change):
    use(acme, "user_oauth", tokens)
    connect(acme, "ben")
    auth = acme.document("connection", "deploys")["auth"]
    changes = {
        "path": {"url": f"{deploys.url}/v2"},
        "origin": {"url": tokens.url},
        "token_url": {"auth": auth | {"token_url": deploys.url}},
    }
    row = acme.edit("connection", "deploys", **changes[change])
    with acme.scope():
        assert row.has_secret == UpstreamGrant.objects.exists() == (change == "path")


def test_keys_rotate_without_losing_a_secret_or_the_audit_key(acme, deploys, tmp_path):
    old, new = (template.copy_to(tmp_path) / "keys").read_text().strip(), "new-key-" * 8

    def run(keys, *arguments):
        return signalbox(*arguments, **alone(tmp_path, SIGNALBOX_KEYS=keys)).stdout.strip()

    (tmp_path / "acme.yaml").write_text(acme.bundle)
    run(old, "apply", tmp_path / "acme.yaml")
    public_key = run(old, "audit", "key")
    with closing(sqlite3.connect(tmp_path / "signalbox.sqlite3")) as database:
        assert "upstream-secret" not in str(database.execute("SELECT secret FROM connectors_connection").fetchall())
    run(f"{new},{old}", "reencrypt")
    token = run(new, "token", "--tenant", acme.slug, "--user", acme.email("ben"))
    with Server(**alone(tmp_path, SIGNALBOX_KEYS=new)) as server:
        result = (
            acme.host(origin=server.ready().url)
            .but(token=token)
            .call("rollback", name="sandbox", release="1", operation_key="k")
        )
    assert (operation(result)["status"], bearers(deploys)[0], run(new, "audit", "key")) == (
        "succeeded",
        "upstream-secret-123",
        public_key,
    )


@pytest.mark.parametrize("own", [{"access_token": "the-persons", "token_type": "user"}, {}])
def test_a_bots_token_is_never_taken_for_the_persons(acme, deploys, tokens, own):
    tokens.answer = lambda request: (
        200,
        {"access_token": "the-bots", "token_type": "bot", "authed_user": {"id": "U1", **own}},
    )
    use(acme, "user_oauth", tokens)
    connect(acme, "ben")
    acme.host().call("get_service", name="a")
    assert bearers(deploys) == ["the-persons"] * bool(own)

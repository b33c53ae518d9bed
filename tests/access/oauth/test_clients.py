import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.core.cache import cache
from django.utils import timezone

from access.models import Client
from access.oauth import documents, known_hosts, registration
from access.tokens import checksum
from foundation.net.outbound import EgressPolicy
from tests.support.oauth import CALLBACK, SignIn, assertion, register, returned, token_request


def make_stale(flow, **more):
    Client.objects.filter(client_id=flow.client_id).update(cimd_expires_at=timezone.now(), **more)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"client_id": "https://another.example/client.json"}, "not its own URL"),
        ({"client_name": None}, "client_name"),
        ({"client_secret": "x"}, "no client_secret"),
        ({"grant_types": ["client_credentials"]}, "authorization_code"),
        (
            {"redirect_uris": ["http://remote.example/cb", "javascript:x", "https://a.example/ b", "app://x"]},
            "redirect URIs",
        ),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "no usable way"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "no usable way"),
        ({"padding": "x" * 40_000}, "up to 32 KiB"),
    ],
)
def test_an_unusable_document_is_refused_with_the_reason(acme, publisher, fields, reason):
    page = SignIn(acme, publisher.publish(**fields)).page()
    assert (page.status_code, reason in page.text) == (400, True)


def test_a_redirect_that_we_do_not_support_is_dropped_and_the_rest_kept(acme, publisher):
    flow = SignIn(acme, publisher.publish(redirect_uris=["app://x/cb", "http://remote.example/cb", CALLBACK]))
    assert [flow.page(redirect_uri=uri).status_code for uri in (CALLBACK, "http://remote.example/cb")] == [200, 400]


def test_a_document_is_never_fetched_from_a_private_address(flow, publisher, monkeypatch):
    monkeypatch.setattr(documents, "EGRESS", EgressPolicy())
    assert ("private address" in flow.page().text, publisher.received) == (True, [])


def test_a_slow_or_redirecting_site_is_given_up_on_and_not_asked_again_at_once(acme, publisher, monkeypatch):
    def trickle():
        while not publisher.stopping.wait(0.02):
            yield b" "

    monkeypatch.setattr(documents, "TIMEOUT", 0.5)
    publisher.pages |= {"/slow": (200, trickle()), "/moved": (302, b"", {"Location": publisher.publish()})}
    for path, reason in (("/slow", "within 0.5 s"), ("/moved", "HTTP 302")) * 2:
        assert reason in SignIn(acme, publisher.url + path).page().text
    assert [request.path for request in publisher.received] == ["/slow", "/moved"]


def test_an_anonymous_request_fetches_nothing(flow, publisher):
    assert flow.redeem("x").status_code == 401
    assert (publisher.received, Client.objects.filter(client_id=flow.client_id).exists()) == ([], False)


@pytest.mark.parametrize(
    ("header", "seconds"), [("max-age=600", 600), ("no-store", 60), ("max-age=99999999", 86400), ("", 3600)]
)
def test_a_document_is_cached_as_its_site_says_within_bounds(flow, publisher, header, seconds):
    publisher.publish(headers={"Cache-Control": header})
    flow.refresh(flow.tokens())
    client = Client.objects.get(client_id=flow.client_id)
    assert (len(publisher.received), round((client.cimd_expires_at - client.updated).total_seconds())) == (1, seconds)


def test_the_last_good_copy_serves_for_a_while_and_the_admin_sees_why(acme, flow, publisher):
    tokens = flow.tokens()
    publisher.pages["/client.json"] = (403, b"<html>Are you a robot?")
    make_stale(flow)
    assert flow.refresh(tokens).status_code == 200
    assert "HTTP 403" in acme.browser("ana").get("/admin/access/client/").text
    make_stale(flow, usable_until=timezone.now())
    assert (flow.status(tokens), flow.refresh(tokens).status_code, flow.page().status_code) == (401, 401, 400)


def test_a_withdrawn_document_ends_the_client(flow, publisher):
    tokens = flow.tokens()
    del publisher.pages["/client.json"]
    make_stale(flow)
    assert (flow.refresh(tokens).status_code, flow.status(tokens)) == (401, 401)


@pytest.mark.parametrize("known", known_hosts.KNOWN_DOCUMENTS)
def test_a_known_host_gets_in_when_its_site_refuses_us(acme, publisher, monkeypatch, known):
    seed, client_id = known_hosts.KNOWN_DOCUMENTS[known], publisher.publish()
    monkeypatch.setitem(known_hosts.KNOWN_DOCUMENTS, client_id, seed)
    publisher.pages["/client.json"] = (403, b"")
    flow = SignIn(acme, client_id, seed["redirect_uris"][0])
    assert flow.status(flow.tokens()) == 200


def test_an_assertion_is_verified_and_spent(acme, publisher):
    client_id = publisher.publish(token_endpoint_auth_method="private_key_jwt", jwks_uri=f"{publisher.url}/jwks.json")
    flow = SignIn(acme, client_id)
    code = returned(flow.allow())["code"]
    bad = [
        {},
        assertion(client_id, rsa.generate_private_key(65537, 2048)),
        assertion(client_id, None, "none"),
        assertion(client_id, "s" * 32, "HS256"),
        *(
            assertion(client_id, **claim)
            for claim in ({"aud": "https://other.example"}, {"iss": "x"}, {"exp": 1}, {"exp": 2**40}, {"jti": None})
        ),
    ]
    assert [flow.redeem(code, **proof).status_code for proof in bad] == [401] * len(bad)
    good = assertion(client_id)
    tokens = flow.redeem(code, client_id=None, **good).json()
    assert [flow.refresh(tokens, **proof).status_code for proof in (good, assertion(client_id))] == [401, 200]


def test_simultaneous_assertions_pass_while_the_keys_are_fetched_and_when_their_site_is_down(acme, publisher):
    flow = SignIn(
        acme, publisher.publish(token_endpoint_auth_method="private_key_jwt", jwks_uri=f"{publisher.url}/jwks.json")
    )
    codes = [returned(flow.allow())["code"] for _ in range(4)]
    publisher.answer = lambda request: publisher.stopping.wait(0.3) or publisher.pages[request.path]
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda code: flow.redeem(code, **assertion(flow.client_id)).status_code, codes[:3])) == {
            200
        }
    publisher.answer = lambda request: (503, b"")
    cache.delete_many([f"jwks:{checksum(publisher.url + '/jwks.json')}:{mark}" for mark in ("fresh", "tried")])
    assert flow.redeem(codes[3], **assertion(flow.client_id)).status_code == 200


def test_a_client_that_signed_once_cannot_fall_back_to_nothing(acme, publisher):
    methods = {
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "jwks": publisher.pages["/jwks.json"][1],
    }
    flow = SignIn(acme, publisher.publish(**methods))
    tokens = flow.redeem(returned(flow.allow())["code"], **assertion(flow.client_id)).json()
    assert flow.refresh(tokens).json()["error"] == "invalid_grant"


def test_registration_gives_the_code_grant_and_nothing_else():
    assert register(grant_types=["client_credentials"]).status_code == 400
    assert register(redirect_uris=["http://remote.example/cb"]).json()["error"] == "invalid_redirect_uri"
    client = register(
        grant_types=["authorization_code", "client_credentials"], token_endpoint_auth_method="client_secret_post"
    ).json()
    assert (client["grant_types"], "registration_access_token" in client) == (
        ["authorization_code", "refresh_token"],
        False,
    )
    response = token_request(
        grant_type="client_credentials", client_id=client["client_id"], client_secret=client["client_secret"]
    )
    assert response.json()["error"] == "unauthorized_client"
    assert Client.objects.get(client_id=client["client_id"]).client_secret.startswith("generated_secret$1$")


def test_registration_is_rate_limited():
    # Twice the limit and one, in case the minute turns.
    assert any(register().status_code == 429 for _ in range(61))


def test_a_client_that_nobody_used_is_forgotten_and_a_used_one_is_kept(acme, monkeypatch):
    monkeypatch.setattr(registration, "UNUSED_LIFETIME", timedelta(hours=1))
    used, unused = (register().json()["client_id"] for _ in range(2))
    SignIn(acme, used).tokens()
    Client.objects.filter(client_id__in=[used, unused], usable_until__isnull=False).update(usable_until=timezone.now())
    registration.clear_unused_clients()
    assert [Client.objects.filter(client_id=one).exists() for one in (used, unused)] == [True, False]


def test_a_pre_registered_client_works_in_its_own_tenant_only(acme, other):
    form = {"name": "Internal", "redirect_uris": CALLBACK, "confidential": "on"}
    client_id, secret = re.findall(
        r"<code>(.+?)</code>", acme.browser("ana").post("/admin/access/client/add/", form).text
    )
    flow = SignIn(acme, client_id)
    assert "Registered by an admin" in flow.page().text
    assert flow.status(flow.redeem(returned(flow.allow())["code"], client_secret=secret).json()) == 200
    assert SignIn(other, client_id).allow().status_code == 403
    assert client_id not in other.browser("ana").get("/admin/access/client/").text
    assert secret not in str([event.as_json() for event in acme.events()])


def test_a_block_binds_the_next_request_in_that_tenant_only(acme, other, flow):
    theirs = SignIn(other, flow.client_id)
    tokens, their_tokens = flow.tokens(), theirs.tokens()

    def act(action):
        form = {"action": action, "_selected_action": Client.objects.get(client_id=flow.client_id).pk}
        acme.browser("ana").post("/admin/access/client/", form)
        return (
            flow.status(tokens),
            flow.refresh(tokens).status_code,
            flow.page().status_code,
            theirs.status(their_tokens),
        )

    assert act("block") == act("remove") == (403, 400, 403, 200)
    assert act("allow") == (200, 200, 200, 200)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"allowed_clients": ["127.0.0.1"]}, [200, 403, 403]),
        ({"allowed_clients": ["claude.ai", "tokens"]}, [403, 403, 200]),
        ({"blocked_clients": ["unverified"]}, [200, 403, 200]),
        ({"allowed_clients": ["127.0.0.1", "unverified"], "blocked_clients": ["127.0.0.1"]}, [403, 200, 403]),
    ],
)
def test_a_tenant_allows_and_blocks_by_host_or_by_sort(acme, flow, policy, expected):
    tokens = [flow.tokens(), SignIn(acme, register().json()["client_id"]).tokens(), {"access_token": acme.token("ben")}]
    acme.edit("tenant", acme.slug, **policy)
    assert list(map(flow.status, tokens)) == expected

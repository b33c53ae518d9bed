from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from access import tokens as stored_tokens
from access.models import AccessToken, Authorization, Grant, RefreshToken
from access.oauth import grants
from tests.support.host import Host, http
from tests.support.oauth import SignIn, register, returned, token_request


def error(response):
    return response.json().get("error")


def test_nothing_is_stored_in_the_clear(flow):
    code = returned(flow.allow())["code"]
    response = flow.redeem(code)
    assert response.headers["cache-control"] == "no-store"
    rows = str([list(model.objects.values()) for model in (Grant, AccessToken, RefreshToken)])
    assert not any(
        secret in rows for secret in (code, response.json()["access_token"], response.json()["refresh_token"])
    )


@pytest.mark.parametrize(
    "change", [{"code_verifier": "x" * 43}, {"code_verifier": None}, {"redirect_uri": "http://127.0.0.1:9/callback"}]
)
def test_a_code_needs_its_verifier_and_redirect_and_survives_a_wrong_try(flow, change):
    code = returned(flow.allow())["code"]
    assert (flow.redeem(code, **change).status_code, flow.redeem(code).status_code) == (400, 200)


def test_a_code_or_refresh_token_is_its_own_clients(flow):
    stranger = register().json()["client_id"]
    assert error(flow.redeem(returned(flow.allow())["code"], client_id=stranger)) == "invalid_grant"
    assert error(flow.refresh(flow.tokens(), client_id=stranger)) == "invalid_grant"


def test_a_replayed_code_revokes_what_it_gave(flow):
    code = returned(flow.allow())["code"]
    tokens = flow.redeem(code).json()
    assert (error(flow.redeem(code)), flow.status(tokens)) == ("invalid_grant", 401)


def test_the_resource_may_be_respelled_or_left_out_but_never_changed(other, flow, origin):
    code = returned(flow.allow())["code"]
    assert error(flow.redeem(code, resource=f"{origin}/t/{other.slug}/mcp")) == "invalid_target"
    tokens = flow.redeem(code, resource=flow.endpoint.replace("http", "HTTP") + "/").json()
    assert error(flow.refresh(tokens, resource=[flow.endpoint, f"{origin}/mcp"])) == "invalid_target"
    assert flow.status(flow.refresh(tokens, resource="").json()) == 200


def test_simultaneous_refreshes_all_get_a_working_pair(flow):
    tokens = flow.tokens()
    with ThreadPoolExecutor(5) as pool:
        pairs = [response.json() for response in pool.map(lambda _: flow.refresh(tokens), range(5))]
    assert [flow.status(pair) for pair in (tokens, *pairs)] == [200] * 6
    assert flow.status(flow.refresh(pairs[3]).json()) == 200


def test_a_late_replay_revokes_the_family(acme, flow, monkeypatch):
    first = flow.tokens()
    second = flow.refresh(first).json()
    asked = acme.ask(Host(flow.endpoint, second["access_token"]))
    monkeypatch.setattr(grants, "GRACE", timedelta(0))
    assert (error(flow.refresh(first)), flow.status(second), error(flow.refresh(second))) == (
        "invalid_grant",
        401,
        "invalid_grant",
    )
    assert "came back" in acme.events("access.revoked")[0].data["detail"]
    assert acme.status(asked) == "cancelled"


def test_a_replay_from_two_generations_back_revokes_even_within_the_grace(flow):
    first = flow.tokens()
    third = flow.refresh(flow.refresh(first).json()).json()
    assert (error(flow.refresh(first)), flow.status(third)) == ("invalid_grant", 401)


def test_everything_expires_and_is_cleared(acme, flow):
    tokens, code, past = flow.tokens(), returned(flow.allow())["code"], timezone.now()
    for model in (AccessToken, Grant):
        model.objects.filter(authorization__tenant=acme.slug).update(expires=past)
    challenge = Host(flow.endpoint, tokens["access_token"]).post("tools/list").headers["www-authenticate"]
    assert ('error="invalid_token"' in challenge, "resource_metadata=" in challenge) == (True, True)
    assert error(flow.redeem(code)) == "invalid_grant"
    stored_tokens.clear_expired()
    tokens = flow.refresh(tokens).json()
    with acme.scope():
        Authorization.objects.update(expires_at=past)
        assert error(flow.refresh(tokens)) == "invalid_grant"
        stored_tokens.clear_expired()
        assert not Authorization.objects.exists()


def test_a_missing_scope_is_a_403_with_a_challenge(acme, flow):
    tokens = flow.tokens()
    AccessToken.objects.filter(authorization__tenant=acme.slug).update(scope="")
    response = Host(flow.endpoint, tokens["access_token"]).post("tools/list")
    assert response.status_code == 403
    assert all(
        part in response.headers["www-authenticate"]
        for part in ('"insufficient_scope"', 'scope="mcp"', "resource_metadata=")
    )


def test_only_an_access_token_in_the_header_counts(flow):
    tokens = flow.tokens()
    assert Host(f"{flow.endpoint}?access_token={tokens['access_token']}", None).post("tools/list").status_code == 401
    assert http.post(flow.endpoint, data={"access_token": tokens["access_token"]}).status_code == 401
    assert flow.status({"access_token": tokens["refresh_token"]}) == 401


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_can_sign_out(flow, kind):
    tokens = flow.tokens()
    token_request("/oauth/revoke", client_id=register().json()["client_id"], token=tokens[kind])
    assert flow.status(tokens) == 200
    assert token_request("/oauth/revoke", client_id=flow.client_id, token=tokens[kind]).status_code == 200
    assert (flow.status(tokens), error(flow.refresh(tokens))) == (401, "invalid_grant")


def test_a_client_with_a_secret_must_use_it(acme):
    client = register(token_endpoint_auth_method="client_secret_basic").json()
    flow = SignIn(acme, client["client_id"])
    code = returned(flow.allow())["code"]
    assert [flow.redeem(code, client_secret=secret).status_code for secret in (None, "wrong")] == [401, 401]
    tokens = flow.redeem(code, client_id=None, auth=(client["client_id"], client["client_secret"])).json()
    assert flow.refresh(tokens, client_secret=client["client_secret"]).status_code == 200


@pytest.mark.parametrize("path", ["/oauth/token", "/oauth/register", "/oauth/revoke"])
def test_both_spellings_answer_browsers_without_a_redirect(origin, path):
    for url in (origin + path, f"{origin}{path}/"):
        for response in (http.options(url), http.post(url, data={"a": "b"})):
            assert (response.is_redirect, response.headers["access-control-allow-origin"]) == (False, "*")


@pytest.mark.parametrize("grant", ["password", "implicit", "urn:ietf:params:oauth:grant-type:device_code"])
def test_no_other_grant_is_offered(flow, grant):
    assert error(token_request(grant_type=grant, client_id=flow.client_id)) == "unsupported_grant_type"


JUNK = st.one_of(
    st.none(),
    st.text(max_size=12),
    st.sampled_from(["", "\0", "%", "%zz", "http://[", "a.b.c", "x" * 3000, ["a", "b"]]),
)
NAMES = [
    *(
        "client_id",
        "redirect_uri",
        "resource",
        "state",
        "scope",
        "code",
        "code_verifier",
        "code_challenge",
        "grant_type",
    ),
    *(
        "refresh_token",
        "client_secret",
        "client_assertion",
        "client_assertion_type",
        "token",
        "response_type",
        "client",
        "user",
    ),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(
    changes=st.dictionaries(st.sampled_from(NAMES), JUNK, min_size=1, max_size=2),
    basic=st.sampled_from([None, ("\0", "é"), ("a", "")]),
)
def test_bad_input_gets_an_oauth_error_and_never_a_500(flow, changes, basic):
    cache.clear()  # the throttles
    assert flow.allow(**changes).status_code in (302, 400)
    form = {
        "client_id": flow.client_id,
        "code": returned(flow.allow(client_id=flow.client_id))["code"],
        "token": "t",
        "refresh_token": "r",
    }
    form |= {"code_verifier": flow.verifier, "redirect_uri": flow.redirect_uri}
    for path, grant in (
        ("token", "authorization_code"),
        ("token", "refresh_token"),
        ("token", "client_credentials"),
        ("revoke", None),
    ):
        response = token_request(f"/oauth/{path}", basic, **form | {"grant_type": grant} | changes)
        assert response.status_code == 200 or (response.status_code in (400, 401) and error(response))
    assert register(
        **{name.replace("redirect_uri", "redirect_uris"): junk for name, junk in changes.items()}
    ).status_code in (201, 400)

import pytest
from django.test import Client

from tests.support.host import http
from tests.support.oauth import SignIn, register, returned

ELSEWHERE = "https://elsewhere.example/callback"


def test_the_page_shows_who_gets_what_where(acme, flow, publisher):
    page = flow.page()
    for words in (
        f"127.0.0.1:{publisher.port}",
        f"{acme.slug} Ltd",
        acme.email("ben"),
        "get_service",
        "rollback",
        "this device",
    ):
        assert words in page.text
    assert ("form-action" in page["Content-Security-Policy"], page["X-Frame-Options"]) == (False, "DENY")


def test_a_self_registered_client_is_shown_as_unverified_and_its_name_stays_text(acme):
    client_id = register(client_name="<b>Claude\u202e", redirect_uris=[ELSEWHERE]).json()["client_id"]
    page = SignIn(acme, client_id, ELSEWHERE).page().text
    assert all(words in page for words in ("unverified", "elsewhere.example", "&lt;b&gt;Claude⟦U+202E⟧"))


def test_a_token_is_for_exactly_one_endpoint(acme, other, flow, origin):
    other.put("member", {"email": acme.email("ben")})
    paths = [f"/t/{acme.slug}/mcp", f"/t/{acme.slug}/mcp/oncall", f"/t/{other.slug}/mcp", "/mcp"]
    for granted in paths:
        tenant = other.slug if other.slug in granted else acme.slug
        tokens = flow.tokens({"offer": f"{tenant} {granted}"}, resource=origin + granted)
        assert {path: flow.status(tokens, origin + path) for path in paths} == dict.fromkeys(paths, 401) | {
            granted: 200
        }
    assert len(acme.events("access.refused")) == 9


@pytest.mark.parametrize(
    "path", ["", "/", "/t", "/t/{}/mcp/../..", "/t/{}/mcp?x", "/t/{}/mcp#x", "/t/{}/mcpx", "/api/v1/t/{}"]
)
def test_a_resource_that_is_not_an_endpoint_is_refused(acme, flow, origin, path):
    assert returned(flow.allow(resource=origin + path.format(acme.slug)))["error"] == "invalid_target"


def test_two_resources_or_another_servers_are_refused(acme, flow):
    for resource in ([flow.endpoint, flow.endpoint + "/oncall"], f"https://elsewhere.example/t/{acme.slug}/mcp"):
        assert returned(flow.allow(resource=resource))["error"] == "invalid_target"


def test_another_tenant_looks_like_one_that_does_not_exist(other, flow, origin):
    pages = [flow.allow(resource=f"{origin}/t/{slug}/mcp") for slug in (other.slug, "nobody")]
    assert ({page.status_code for page in pages}, pages[0].text) == ({403}, pages[1].text)


def test_with_no_resource_the_person_must_choose_one(acme, flow, origin):
    for blank in (None, ""):
        assert flow.allow(resource=blank).status_code == 400
    tokens = flow.tokens({"offer": f"{acme.slug} /t/{acme.slug}/mcp/oncall"}, resource=None)
    assert (flow.status(tokens), flow.status(tokens, flow.endpoint + "/oncall")) == (401, 200)
    assert flow.refresh(tokens, resource=flow.endpoint).json()["error"] == "invalid_target"


def test_consent_cannot_be_skipped(acme, flow):
    flow.tokens()
    assert flow.page(approval_prompt="auto", allow="1").status_code == 200
    assert returned(flow.page(prompt="none"))["error"] == "consent_required"
    assert acme.browser("ben", enforce_csrf_checks=True).post(flow.url(), {"allow": ""}).status_code == 403


def test_no_form_field_changes_the_request(acme, other, flow, origin):
    other.put("member", {"email": acme.email("ben")})
    assert flow.allow({"offer": f"{other.slug} /t/{other.slug}/mcp"}).status_code == 400
    forged = {"resource": f"{origin}/t/{other.slug}/mcp", "redirect_uri": ELSEWHERE, "client_id": "x"}
    assert flow.status(flow.tokens(forged)) == 200
    assert flow.browser.post(flow.url(), forged).url.startswith(flow.redirect_uri)


def test_denials_and_errors_carry_iss_and_state(flow, origin):
    responses = {
        "access_denied": flow.browser.post(flow.url(), {"deny": ""}),
        "unsupported_response_type": flow.page(response_type="token"),
        "invalid_request": flow.page(code_challenge=None),
    }
    for error, response in responses.items():
        assert returned(response).items() >= {"error": error, "iss": origin, "state": "s 1&"}.items()


@pytest.mark.parametrize("method", ["plain", None])
def test_only_s256_gets_as_far_as_the_page(flow, method):
    assert returned(flow.page(code_challenge_method=method))["error"] == "invalid_request"


@pytest.mark.parametrize(
    "uri",
    [
        ELSEWHERE,
        "http://localhost/callback",
        "http://127.0.0.1/other",
        "http://127.0.0.1/callback?x",
        "http://x@127.0.0.1/callback",
        "http://127.0.0.1:x/callback",
    ],
)
def test_only_the_port_of_a_loopback_redirect_may_differ(flow, uri):
    assert flow.page(redirect_uri=uri).status_code == 400


def test_we_are_no_open_redirector(acme, publisher):
    flow = SignIn(acme, publisher.publish(redirect_uris=[ELSEWHERE]), ELSEWHERE)
    assert Client(SERVER_NAME="127.0.0.1").get(flow.url(prompt="none")).url.startswith("/accounts/login/")
    assert publisher.received == []
    assert [flow.page(**change).status_code for change in ({"prompt": "none"}, {"response_type": "token"})] == [
        400,
        400,
    ]


def test_resource_metadata_is_only_for_endpoints_and_keeps_the_spelling_used(acme, origin):
    base = f"{origin}/.well-known/oauth-protected-resource"
    assert [http.get(base + path).status_code for path in ("/t/nobody/mcp", "/admin", f"/t/{acme.slug}/mcp/any")] == [
        404,
        404,
        200,
    ]
    assert http.get(base).json()["resource"] == f"{origin}/mcp"
    assert http.get(f"{base}/mcp", headers={"Host": "localhost:1"}).json()["resource"] == "http://localhost:1/mcp"


@pytest.mark.parametrize(
    "path",
    [
        "/oauth/applications/",
        "/oauth/introspect",
        "/oauth/device-authorization",
        "/accounts/signup/",
        "/accounts/email/",
    ],
)
def test_the_libraries_other_pages_are_not_mounted(flow, path):
    assert flow.browser.get(path).status_code == 404

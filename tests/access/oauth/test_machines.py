import re

import pytest
from django.test import Client

from access.models import AccessToken
from foundation.problems import Invalid
from tests.support.host import Host, operation, text
from tests.support.oauth import token_request
from tests.support.world import run_worker


def shown(response):
    return re.findall(r"<code>(.+?)</code>", response.text)


def credentials(world, name="cho"):
    return tuple(shown(world.browser(name).post("/admin/access/authorization/service/", {"account": "bot"}))[:2])


def grant(auth, **form):
    return token_request(auth=auth, grant_type="client_credentials", **form)


@pytest.fixture
def bot(acme):
    acme.put("service_account", {"name": "bot", "owner": acme.email("cho"), "groups": ["sre"], "roles": ["auditor"]})
    return credentials(acme)


@pytest.fixture
def host(acme, bot, origin):
    return Host(f"{origin}/t/{acme.slug}/mcp", grant(bot).json()["access_token"])


def test_a_service_account_calls_as_itself(acme, bot, host):
    assert "refresh_token" not in grant(bot).json()
    assert (
        grant((bot[0], "wrong")).status_code
        == token_request(grant_type="client_credentials", client_id=bot[0]).status_code
        == 401
    )
    host.call("get_service", name="a")
    event = acme.events("tool.called")[0]
    assert (event.actor, event.client) == (f"bot@{acme.slug}.service.invalid", bot[0])


def test_its_token_is_for_one_endpoint_of_its_own_tenant(acme, other, bot, host, origin):
    for resource in (f"/t/{other.slug}/mcp", f"/api/v1/t/{other.slug}", "/"):
        assert grant(bot, resource=origin + resource).json()["error"] == "invalid_target"
    token = grant(bot, resource=f"{origin}/api/v1/t/{acme.slug}/").json()["access_token"]
    api = Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {token}"})
    assert (
        api.get(f"/api/v1/t/{acme.slug}/audit/").status_code,
        host.but(token=token).post("tools/list").status_code,
    ) == (200, 401)


def test_its_owner_cannot_approve_and_is_not_counted(acme, host):
    asked = acme.ask(host)
    assert [acme.decide(name, asked).status_code for name in ("cho", "eve")] == [409, 302]
    acme.rules({"then": "approve", "approvers": "sre", "quorum": 2})
    result = host.call("rollback", name="a", release="1", operation_key="k")
    assert (operation(result)["status"], "there is 1" in text(result)) == ("denied", True)


def test_only_its_owner_gets_credentials_and_new_ones_end_the_old(acme, bot, host):
    assert credentials(acme, "ana") == ()
    assert grant(credentials(acme)).status_code == 200
    assert (grant(bot).status_code, host.post("tools/list").status_code) == (401, 401)


@pytest.mark.parametrize("change", ["new owner", "owner removed", "deleted"])
def test_it_stops_when_nobody_answers_for_it(acme, bot, host, deploys, change):
    asked = acme.ask(host)
    acme.decide("eve", asked)
    if change == "new owner":
        acme.edit("service_account", "bot", owner=acme.email("eve"))
    else:
        acme.remove(*(("service_account", "bot") if change == "deleted" else ("member", acme.email("cho"))))
    run_worker()
    assert (host.post("tools/list").status_code, grant(bot).is_success, deploys.writes) == (401, False, [])


@pytest.mark.parametrize("removed", [True, False])
def test_credentials_do_not_come_back_with_their_owner(acme, bot, removed):
    acme.remove("member", acme.email("cho")) if removed else acme.edit(
        "service_account", "bot", owner=acme.email("eve")
    )
    acme.put("member", {"email": acme.email("cho")})
    acme.edit("service_account", "bot", owner=acme.email("cho"))
    assert grant(bot).status_code == 401


def test_it_can_be_neither_an_approver_nor_another_tenants_member(acme, other, bot):
    for world, kind, document in (
        (acme, "service_account", {"name": "b", "owner": acme.email("cho"), "roles": ["approver"]}),
        (acme, "service_account", {"name": "b", "owner": other.email("cho")}),
        (other, "member", {"email": f"bot@{acme.slug}.service.invalid"}),
    ):
        with pytest.raises(Invalid):
            world.put(kind, document)


def test_a_personal_token_is_shown_once_and_expires(acme, origin):
    browser, url = acme.browser("ben"), "/admin/access/authorization/token/"
    form = {"name": "My script", "endpoint": f"{origin}/t/{acme.slug}/mcp/oncall", "days": 7}
    assert shown(browser.post(url, form | {"days": 9999})) == []
    response = browser.post(url, form)
    token, endpoint = shown(response)
    assert "no-store" in response["Cache-Control"]
    assert "rollback" in Host(endpoint, token).tools()
    listing = browser.get("/admin/access/authorization/").text
    assert ("My script" in listing, token in listing + str(dict(browser.session))) == (True, False)
    stored = AccessToken.objects.get(authorization__tenant=acme.slug)
    assert round((stored.expires - stored.created).total_seconds() / 86400) == 7

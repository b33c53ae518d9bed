import pytest

from access.models import Authorization
from access.people.accounts import set_active
from tests.support.host import FORMS, LEGACY, Host, events
from tests.support.world import run_worker

LIST = "/admin/access/authorization/"


def revoke(world, name):
    with world.scope():
        everyones = list(Authorization.objects.values_list("pk", flat=True))
    world.browser(name).post(LIST, {"action": "revoke", "_selected_action": everyones})


WAYS = {
    "member removed": (lambda world: world.remove("member", world.email("ben")), 401),
    "user deactivated": (lambda world: set_active(world.user("ben"), False, by="tests"), 401),
    "tenant suspended": (lambda world: world.edit("tenant", world.slug, suspended=True), 403),
    "client blocked": (lambda world: world.edit("tenant", world.slug, blocked_clients=["127.0.0.1"]), 403),
    "revoked by the person": (lambda world: revoke(world, "ben"), 401),
    "revoked by an admin": (lambda world: revoke(world, "ana"), 401),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_binds_the_next_request_closes_open_streams_and_stops_what_was_asked(acme, flow, deploys, way):
    acme.rules({"when": 'args.name == "ask"', "then": "confirm"}, {"then": "approve"})
    tokens = flow.tokens()
    host = Host(flow.endpoint, tokens["access_token"], LEGACY, FORMS)
    acme.decide("cho", acme.ask(host))
    end_access, status = WAYS[way]
    with host.stream(
        "tools/call", {"name": "rollback", "arguments": {"name": "ask", "release": "1", "operation_key": "k"}}
    ) as stream:
        messages = events(stream)
        assert next(messages)["method"] == "elicitation/create"
        end_access(acme)
        assert ["error" in message for message in messages] == [True]
    assert (flow.status(tokens), flow.refresh(tokens).json()["error"]) == (status, "invalid_grant")
    run_worker()
    assert deploys.writes == []


def test_a_member_who_is_added_again_does_not_get_their_old_tokens_back(acme, flow):
    tokens = flow.tokens()
    acme.remove("member", acme.email("ben"))
    acme.put("member", {"email": acme.email("ben"), "groups": ["sre"]})
    assert flow.status(tokens) == 401


def test_people_see_and_revoke_only_their_own_hosts(acme, other, flow):
    tokens = flow.tokens()
    assert {name: "A Host" in acme.browser(name).get(LIST).text for name in ("ben", "ana", "cho", "dee")} == {
        "ben": True,
        "ana": True,
        "cho": False,
        "dee": False,
    }
    revoke(acme, "cho")
    with acme.scope():
        other.browser("ana").post(LIST, {"action": "revoke", "_selected_action": Authorization.objects.get().pk})
    assert flow.status(tokens) == 200


def test_web_sessions_end_too(acme):
    ana, ben = acme.browser("ana"), acme.browser("ben")
    set_active(acme.user("ana"), False, by="tests")
    acme.remove("member", acme.email("ben"))
    assert (ana.get("/admin/").status_code, ben.get("/admin/").status_code) == (302, 403)


def test_revoking_one_host_spares_the_requests_of_another_with_the_same_client(acme, flow):
    hosts = [Host(acme.host("cho").url, flow.tokens()["access_token"]) for _ in range(2)]
    asked = [acme.ask(host) for host in hosts]
    with acme.scope():
        first = Authorization.objects.exclude(client=None).order_by("pk").first().pk
    acme.browser("ana").post(
        "/admin/access/authorization/", {"action": "revoke", "_selected_action": first, "index": 0}
    )
    run_worker()
    assert list(map(acme.status, asked)) == ["cancelled", "pending_approval"]

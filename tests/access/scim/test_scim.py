"""SCIM, by the scim2-tester suite and with the requests that Entra and Okta document."""

import httpx2
import pytest
from scim2_client.engines.httpx2 import SyncSCIMClient
from scim2_tester import Status, check_server

from access.models import ExternalIdentity
from tenants.actors import actors
from tests.support.processes import run_here
from tests.support.world import run_worker

CORE = "urn:ietf:params:scim:schemas:core:2.0"
PATCH = "urn:ietf:params:scim:api:messages:2.0:PatchOp"


class Directory(httpx2.Client):
    def __init__(self, world, origin):
        headers = {"Authorization": f"Bearer {run_here('token', '--scim', '--tenant', world.slug).strip()}"}
        super().__init__(base_url=f"{origin}/scim/v2/t/{world.slug}", headers=headers, trust_env=False, timeout=60)
        self.world = world

    def make(self, kind, **attributes):
        answer = self.post(f"/{kind}s", json={"schemas": [f"{CORE}:{kind}"]} | attributes)
        assert answer.status_code == 201, answer.text
        return f"/{kind}s/{answer.json()['id']}"

    def user(self, name, **more):
        return self.make("User", **{"userName": self.world.email(name), "active": True} | more)

    def group(self, name, *users, **more):
        return self.make("Group", displayName=name, members=[{"value": id_of(user)} for user in users], **more)

    def change(self, path, *operations):
        answer = self.patch(path, json={"schemas": [PATCH], "Operations": operations})
        assert answer.status_code in (200, 204), answer.text

    def find(self, kind, condition, **more):
        return self.get(f"/{kind}", params={"filter": condition, **more}).json()["Resources"]


def has_access(world, name):
    with world.scope():
        return bool(actors(user__email=world.email(name)))


def id_of(path):
    return path.rpartition("/")[2]


@pytest.fixture
def directory(acme, origin):
    with Directory(acme, origin) as client:
        yield client


def test_the_scim2_tester_suite_passes(directory):
    results = check_server(SyncSCIMClient(directory), seed=1)
    assert [(r.title, r.reason) for r in results if r.status in (Status.ERROR, Status.CRITICAL)] == []
    assert sum(result.status == Status.SUCCESS for result in results) > 50


def test_entras_requests(acme, directory):
    assert directory.find("Users", 'userName eq "0f1e2d3c"') == []
    enterprise = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
    user = directory.user(
        "Zoe", schemas=[f"{CORE}:User", enterprise], externalId="z", roles=[], **{enterprise: {"department": "Ops"}}
    )
    directory.change(
        user,
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "zoe@mail.example"},
        {"op": "Add", "path": f"{enterprise}:employeeNumber", "value": "7"},
        {"op": "replace", "value": {"name.givenName": "Zoë", "title": "Lead"}},
    )
    for condition in (
        f'userName eq "{acme.email("ZOE")}"',
        'externalId eq "z"',
        'emails[type eq "work"].value eq "zoe@mail.example"',
    ):
        assert [found["name"] for found in directory.find("Users", condition)] == [{"givenName": "Zoë"}]
    vendor = "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group"
    group = directory.group("SRE", schemas=[f"{CORE}:Group", vendor], meta={"resourceType": "Group"})
    for removal in (
        {"path": "members", "value": [{"$ref": None, "value": id_of(user)}]},
        {"path": f'members[value eq "{id_of(user)}"]'},
    ):
        directory.change(group, {"op": "Add", "path": "members", "value": [{"$ref": None, "value": id_of(user)}]})
        assert "sre" in acme.actor("zoe").groups
        assert "members" not in directory.find("Groups", 'displayName eq "SRE"', excludedAttributes="members")[0]
        directory.change(group, {"op": "Remove", **removal})
        assert "sre" not in acme.actor("zoe").groups
    directory.change(user, {"op": "Replace", "path": "active", "value": "False"})
    assert (has_access(acme, "zoe"), directory.get(user).json()["active"]) == (False, False)
    guest = {
        "userName": "gus_x.example#EXT#@a.onmicrosoft.com",
        "emails": [{"type": "work", "value": acme.email("gus")}],
    }
    directory.make("User", **guest)
    assert acme.actor("gus")


def test_oktas_requests(acme, directory):
    user = directory.user("zoe", password="a placeholder password", groups=[], locale="en-US")
    assert (
        directory.post("/Users", json={"schemas": [f"{CORE}:User"], "userName": acme.email("ZOE")}).status_code == 409
    )
    assert not acme.user("zoe").has_usable_password()
    group = directory.group("Platform Team", user, directory.user("yan"))
    directory.change(group, {"op": "replace", "value": {"id": id_of(group), "displayName": "Platform"}})
    assert (directory.get(group).json()["displayName"], acme.actor("zoe").groups) == (
        "Platform",
        {"everyone", "platform-team"},
    )
    page = directory.get("/Users", params={"startIndex": 2, "count": 1}).json()
    assert (page["totalResults"], [found["userName"] for found in page["Resources"]]) == (2, [acme.email("yan")])
    directory.change(user, {"op": "replace", "value": {"active": False}})
    assert not has_access(acme, "zoe")
    directory.put(user, json=directory.get(user).json() | {"active": True})
    assert directory.delete(group).status_code == 204
    assert acme.actor("zoe").groups == {"everyone"}


@pytest.mark.parametrize("how", ["deactivated", "deleted", "renamed"])
def test_someone_who_leaves_is_out_at_once_and_in_this_tenant_alone(acme, other, directory, how):
    acme.put("service_account", {"name": "bot", "owner": acme.email("ben")})
    other.put("member", {"email": acme.email("ben")})
    here, there, browser, asked = acme.host("ben"), other.host(acme.email("ben")), acme.browser("ben"), acme.ask()
    user, bundle = directory.user("ben"), acme.browser("ana").get("/admin/bundle/download/").text
    if how == "deleted":
        directory.delete(user)
    else:
        directory.change(
            user,
            {"op": "replace", "value": {"active": False} if how == "deactivated" else {"userName": acme.email("b")}},
        )
    acme.api("ana").post(f"/api/v1/t/{acme.slug}/bundle/", bundle, content_type="application/yaml")
    run_worker()
    assert [host.post("tools/list").status_code for host in (here, there)] == [401, 200]
    assert (acme.status(asked), browser.get(acme.page(asked)).status_code) == ("stale", 404)
    assert "1 service account has stopped" in acme.browser("ana").get("/admin/").text
    directory.delete(user)
    directory.user("ben")
    assert (bool(acme.actor("ben")), here.post("tools/list").status_code) == (True, 401)


def test_an_admins_own_deactivation_and_groups_stay(acme, directory):
    user = directory.user("cho")
    acme.edit("member", acme.email("cho"), deactivated=True)
    directory.delete(directory.group("finance", user))
    directory.change(user, {"op": "replace", "value": {"active": True, "displayName": "Cho"}})
    assert acme.document("member", acme.email("cho")) | {"roles": 0} == {
        "email": acme.email("cho"),
        "roles": 0,
        "groups": ["sre"],
        "deactivated": True,
    }


def test_a_token_is_no_way_round_review(acme, directory):
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    mappings = {"roles": {"Leads": ["approver"]}, "groups": {"Leads": ["sre"]}}
    acme.put("identity_provider", {"name": "corp", "issuer": "https://a.example", "client_id": "a"} | mappings)
    directory.group("Leads", directory.user("zoe"))
    directory.change(cho := directory.user("cho"), {"op": "replace", "value": {"active": False}})
    directory.change(cho, {"op": "replace", "value": {"active": True}})
    assert (acme.actor("zoe").roles, has_access(acme, "cho")) == (set(), False)
    admin = acme.browser("ana")
    assert "changes to 2 members" in admin.get("/admin/").text
    change = admin.post("/admin/provisioning/", {"address": [acme.email("zoe"), acme.email("cho")]}).url
    assert acme.actor("zoe").roles == set()
    acme.review("gil", id_of(change))
    assert (acme.actor("zoe").roles, "Held back" in admin.get("/admin/provisioning/").text) == ({"approver"}, False)

    directory.user("gil", active=False)
    assert not has_access(acme, "gil")
    assert acme.send("ana", "patch", "tools/rollback/", {"rules": [{"then": "allow"}]}).status_code >= 400
    assert acme.send("ana", "delete", f"members/{acme.email('gil')}/").status_code >= 400


def test_a_token_cannot_end_review_by_taking_the_other_admins_role(acme, directory):
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    acme.put(
        "identity_provider",
        {"name": "corp", "issuer": "https://a.example", "client_id": "a", "roles": {"A": ["admin"]}},
    )
    directory.delete(directory.group("A", directory.user("gil")))
    assert acme.actor("gil").roles == {"admin"}


def test_leaving_a_group_that_a_rule_denies_is_held_back_but_leaving_the_company_is_not(acme, directory):
    group = directory.group("contractors", user := directory.user("ben"))
    acme.rules({"when": "'contractors' in actor.groups", "then": "deny"})
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    directory.delete(group)
    assert "contractors" in acme.actor("ben").groups
    directory.change(user, {"op": "replace", "value": {"active": False}})
    assert not has_access(acme, "ben")


def test_a_token_is_made_and_revoked_in_the_console_and_outlives_its_maker(acme, origin):
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    admin = acme.browser("gil")
    token = admin.post("/admin/provisioning/", {"issue": ""}).context_data["shown_once"]["Token"]
    acme.remove("member", acme.email("gil"))

    def status():
        return httpx2.get(
            f"{origin}/scim/v2/t/{acme.slug}/Users", headers={"Authorization": f"Bearer {token}"}, trust_env=False
        ).status_code

    assert status() == 200
    page = acme.browser("ana").get("/admin/provisioning/")
    acme.browser("ana").post("/admin/provisioning/", {"revoke": page.context_data["tokens"][0].pk})
    assert status() == 401


@pytest.mark.parametrize(
    "body", ["", "[]", '{"userName": 5}', f'{{"schemas": ["{CORE}:User"], "userName": "a\\u0000"}}']
)
def test_a_bad_body_gets_a_scim_error(directory, body):
    answer = directory.post("/Users", content=body)
    assert (answer.status_code, answer.json()["status"]) == (400, "400")


def test_the_member_who_signs_in_is_the_one_who_is_deactivated(acme, directory):
    with acme.scope():
        ExternalIdentity.objects.create(
            member_id=acme.actor("eve").member_id, issuer="https://a.example", subject="oid"
        )
    directory.make("User", userName="c1@corp.example", emails=[{"value": acme.email("cho")}], active=False)
    directory.make("User", userName="e1@corp.example", externalId="oid", active=False)
    assert [has_access(acme, name) for name in ("cho", "eve")] == [False, False]


def test_a_first_sync_does_not_undo_an_admins_deactivation(acme, directory):
    acme.edit("member", acme.email("cho"), deactivated=True)
    directory.user("cho")
    assert not has_access(acme, "cho")


def test_nothing_is_gained_or_shed_while_someone_is_inactive(acme, directory):
    acme.put(
        "identity_provider",
        {"name": "corp", "issuer": "https://a.example", "client_id": "a", "roles": {"A": ["admin"]}},
    )
    directory.group("A", directory.user("zoe", active=False))
    assert "roles" not in acme.document("member", acme.email("zoe"))
    group = directory.group("contractors", user := directory.user("ben"))
    acme.rules({"when": "'contractors' in actor.groups", "then": "deny"})
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    directory.change(user, {"op": "replace", "value": {"active": False}})
    directory.delete(group)
    directory.change(user, {"op": "replace", "value": {"active": True}})
    assert not has_access(acme, "ben")

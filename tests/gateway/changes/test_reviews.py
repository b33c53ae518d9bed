import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from approvals.models import Approval
from catalog.editing import bundles
from catalog.editing.kinds import KINDS
from catalog.editing.kinds.base import OPERATOR
from catalog.models import ChangeSet, ImportedItem
from tests.approvals.notifications.test_outbox import SECRET
from tests.support.forms import Form, rows, url_of
from tests.support.upstream import Upstream
from tests.support.world import hidden_fields, run_worker

ALLOW = {"rules": [{"then": "allow"}]}
SANDBOX = {"when": 'args.name == "sandbox"', "then": "allow"}
SRE = {"then": "approve", "approvers": "sre"}
POST = {"method": "POST", "path": "/other"}
NAMED = {"type": "object", "properties": {"x": {"type": "string"}}}
TWIN = {"name": "twin", "connection": "deploys", "input_schema": NAMED}
NEW = {"name": "new", "connection": "deploys", "http": POST}

LOOSENINGS = {
    "a rule allows": ("patch", "tools/rollback/", ALLOW),
    "a rule only confirms": ("patch", "tools/rollback/", {"rules": [SANDBOX, {"then": "confirm"}]}),
    "a wider condition": ("patch", "tools/rollback/", {"rules": [SANDBOX | {"when": "true"}, SRE]}),
    "other approvers": ("patch", "tools/rollback/", {"rules": [SANDBOX, SRE | {"approvers": "spare"}]}),
    "glass": ("patch", "tools/rollback/", {"rules": [SANDBOX, SRE | {"break_glass": "spare"}]}),
    "escalation": (
        "patch",
        "tools/rollback/",
        {"rules": [SANDBOX, SRE | {"escalate": {"after": "1s", "to": "spare"}}]},
    ),
    "an allowed call goes elsewhere": (
        "patch",
        "tools/rollback/",
        {"http": {"method": "POST", "path": "/services/checkout/rollback"}},
    ),
    "its connection goes elsewhere": ("patch", "connections/deploys/", {"url": "http://127.0.0.1:1/services/x"}),
    "a secret header": ("patch", "connections/deploys/", {"headers": {"X-Namespace": {"secret": "production"}}}),
    "a hidden part of an allowed request": (
        "patch",
        "tools/flag/",
        {"http": {"method": "POST", "path": "/flags?key=production"}},
    ),
    "a write becomes a read": (
        "patch",
        "tools/rollback/",
        {"kind": "read", "version": None, "effect": "", "rules": []},
    ),
    "a read starts to POST": (
        "patch",
        "tools/get_service/",
        {"http": {"method": "POST", "path": "/services/{name}/x"}},
    ),
    "a GET overrides its method": (
        "post",
        "tools/",
        NEW | {"kind": "read", "http": {"method": "GET", "path": "/x?_method=POST"}},
    ),
    "a new allowed write": ("post", "tools/", NEW | ALLOW),
    "a copy with the default rule": (
        "post",
        "tools/",
        TWIN | {"http": {"method": "POST", "path": "/services/{x}/rollback"}},
    ),
    "a policy allows later tools": ("post", "policies/", {"name": "p", "match": {"toolsets": ["spare"]}} | ALLOW),
    "a policy is deleted": ("delete", "policies/later/", None),
    "another owner": ("patch", "connections/owned/", {"owner": "spare"}),
    "no owner": ("patch", "connections/owned/", {"owner": None}),
    "a new approver": ("patch", "members/ben@SLUG.example/", {"roles": ["approver"]}),
    "a new admin": ("post", "members/", {"email": "zed@SLUG.example", "roles": ["admin"]}),
    "an admin service account": (
        "post",
        "service_accounts/",
        {"name": "bot", "owner": "ana@SLUG.example", "roles": ["admin"]},
    ),
    "an approver joins the group": ("patch", "members/fay@SLUG.example/", {"groups": ["sre"]}),
    "the other admin is demoted": ("patch", "members/gil@SLUG.example/", {"roles": []}),
    "the other admin is removed": ("delete", "members/gil@SLUG.example/", None),
    "an identity provider": (
        "post",
        "identity_providers/",
        {"name": "a", "issuer": "https://a.example", "client_id": "a"},
    ),
    "review is turned off": ("patch", "settings/", {"review_changes": False}),
}
NO_LOOSENINGS = {
    "a higher quorum": ("patch", "tools/rollback/", {"rules": [SANDBOX, SRE | {"quorum": 2}]}),
    "a denial first": (
        "patch",
        "tools/rollback/",
        {"rules": [{"when": 'args.name == "x"', "then": "deny"}, SANDBOX, SRE]},
    ),
    "the exception goes": ("patch", "tools/rollback/", {"rules": [SRE]}),
    "a description": ("patch", "tools/rollback/", {"description": "Other words."}),
    "a stricter policy": (
        "post",
        "policies/",
        {"name": "p", "match": {"connections": ["deploys"]}, "rules": [{"then": "approve", "quorum": 2}]},
    ),
    "a first owner": ("patch", "connections/deploys/", {"owner": "sre"}),
    "a new secret": ("patch", "connections/deploys/", {"auth": {"type": "bearer", "secret": "another-secret"}}),
    "a new write": ("post", "tools/", NEW),
    "a new GET read": ("post", "tools/", NEW | {"kind": "read", "http": {"method": "GET", "path": "/x"}}),
    "a tool is deleted": ("delete", "tools/rollback/", None),
    "a new member": ("post", "members/", {"email": "zed@SLUG.example", "groups": ["sre"], "roles": ["auditor"]}),
    "an approver leaves": ("delete", "members/cho@SLUG.example/", None),
    "an approver joins a group that decides nothing": ("patch", "members/fay@SLUG.example/", {"groups": ["spare"]}),
    "a stop switch": ("patch", "settings/", {"writes_stopped": True}),
}


def edit(world, method, path, body=None, by="ana"):
    path, body = json.loads(json.dumps([path, body]).replace("SLUG", world.slug))
    return world.send(by, method, path, body)


def exported(world):
    with world.scope():
        return bundles.export(by=OPERATOR)


def status(world, change_id):
    return world.send("dee", "get", f"changes/{change_id}/").json()["status"]


@pytest.fixture
def furnished(two_admins):
    two_admins.edit("connection", "deploys", headers={"X-Namespace": {"secret": "sandbox"}})
    two_admins.put("tool", NEW | ALLOW | {"name": "flag", "http": {"method": "POST", "path": "/flags?key=sandbox"}})
    two_admins.put("toolset", {"name": "spare", "groups": ["spare"]})
    two_admins.put("connection", {"name": "owned", "url": "https://owned.example", "owner": "sre"})
    two_admins.put(
        "policy", {"name": "later", "match": {"connections": ["owned"]}, "rules": [{"then": "approve", "quorum": 2}]}
    )
    return two_admins


def test_each_loosening_waits(furnished):
    before = exported(furnished)
    for name, request in LOOSENINGS.items():
        response = edit(furnished, *request)
        assert response.status_code == 202, (name, response.text)
    assert exported(furnished) == before
    assert len(furnished.send("gil", "get", "changes/?status=pending").json()["results"]) == len(LOOSENINGS)


@pytest.mark.parametrize("name", NO_LOOSENINGS)
def test_other_edits_do_not_wait(furnished, name):
    response = edit(furnished, *NO_LOOSENINGS[name])
    assert response.status_code in (200, 201, 204), response.text


def test_a_group_that_a_condition_reads_is_reviewed_only_in_the_direction_that_loosens(two_admins):
    two_admins.rules({"when": '"trusted" in actor.groups && args.name != "db"', "then": "allow"}, SRE)
    two_admins.edit("member", two_admins.email("ben"), groups=["sre", "trusted"])
    ana, ben = "members/ana@SLUG.example/", "members/ben@SLUG.example/"
    assert edit(two_admins, "patch", ana, {"groups": ["trusted"]}).status_code == 202
    assert (
        edit(
            two_admins, "post", "service_accounts/", {"name": "b", "owner": "ana@SLUG.example", "groups": ["trusted"]}
        ).status_code
        == 202
    )
    assert edit(two_admins, "patch", ben, {"groups": ["sre", "trusted", "other"]}).status_code == 200
    assert edit(two_admins, "patch", ben, {"groups": ["sre"]}).status_code == 200


def test_deleting_a_strict_tool_does_not_clear_the_way_for_a_copy(two_admins):
    document = two_admins.document("tool", "rollback")
    assert edit(two_admins, "delete", "tools/rollback/").status_code == 204
    assert edit(two_admins, "post", "tools/", document | {"rules": []}).status_code == 202


@pytest.mark.parametrize("gate", ["toolset", "object", "approvers", "actor"])
def test_nothing_is_gained_while_a_tool_is_deleted(two_admins, gate):
    world, two = two_admins, {"then": "approve", "quorum": 2}
    world.rules(*[SRE] * (gate == "approvers"))
    world.put("toolset", {"name": "prod", "tools": ["rollback"], "groups": ["ci"]})
    policy = {
        "toolset": {"match": {"toolsets": ["prod"]}, "rules": [two]},
        "object": {"rules": [two | {"when": "has(object.name)"}]},
        "actor": {"rules": [{"when": '"ci" in actor.groups', "then": "approve"}, two]},
    }
    if gate in policy:
        world.put("policy", {"name": "p"} | policy[gate])
    attempt = {
        "toolset": ("post", "tools/", world.document("tool", "rollback")),
        "object": ("post", "tools/", world.document("tool", "rollback") | {"version": None}),
        "approvers": ("patch", "members/fay@SLUG.example/", {"groups": ["sre"]}),
        "actor": ("patch", "members/ana@SLUG.example/", {"groups": ["ci"]}),
    }
    assert [edit(world, "delete", "tools/rollback/").status_code, edit(world, *attempt[gate]).status_code] == [204, 202]


def test_a_tool_cannot_be_swapped_under_a_waiting_change(two_admins):
    two_admins.put("tool", NEW)
    change = edit(two_admins, "post", "policies/", {"name": "p", "match": {"tools": ["new"]}} | ALLOW).json()["id"]
    assert change in two_admins.browser("ana").get("/admin/inbox/").text
    assert edit(two_admins, "patch", "tools/new/", {"http": POST | {"path": "/wipe"}}).status_code == 200
    two_admins.review("gil", change)
    assert status(two_admins, change) == "stale"


def test_tightening_does_not_wait_however_many_conditions_there_are(two_admins):
    for number in range(15):
        two_admins.put("policy", {"name": f"p{number}", "rules": [SRE | {"when": f'args.name == "{number}"'}]})
    assert edit(two_admins, "post", "policies/", {"name": "more", "rules": [SRE | {"quorum": 2}]}).status_code == 201


@pytest.mark.parametrize(
    ("section", "item", "words"),
    [
        ("policies", {"name": "new", "match": {"kind": "write"}, "rules": [{"then": "deny"}]}, "would now be denied"),
        ("policies", {"name": "new", "rules": [{"when": "tool.kind == 'read'", "then": "deny"}]}, "None of"),
        ("policies", {"name": "new", "rules": [SRE | {"quorum": 5}]}, "be denied for lack of approvers"),
        ("members", {"email": "ben@SLUG.example"}, "find their tool out of reach"),
    ],
)
def test_the_replay_says_all_that_is_certain_although_a_rule_reads_the_object(acme, section, item, words):
    acme.put("policy", {"name": "p", "rules": [SRE | {"when": "has(object.frozen)", "quorum": 2}]})
    acme.ask()
    bundle = {"format": 1, "tenant": {"slug": acme.slug}, section: [item]}
    [line] = edit(acme, "post", "bundle/?dry_run=true", bundle).json()["impact"]["replay"]
    assert words in line


def test_a_second_admin_sees_the_diff_and_the_replay_and_it_applies_once(two_admins, mailoutbox):
    world, waiting = two_admins, two_admins.ask()
    change, again = (edit(world, "patch", "tools/rollback/", ALLOW).json() for _ in range(2))
    assert again["id"] == change["id"]
    run_worker()
    assert [message.to for message in mailoutbox if change["url"] in message.body] == [[world.email("gil")]]
    page = world.browser("gil").get(change["url"]).text
    for words in ("+  - then: allow", "1 of last week&#x27;s 1 call would now run at once", "void 1 waiting request"):
        assert words in page
    assert [world.review(name, change["id"]).status_code for name in ("ana", "dee", "cho")] == [409, 409, 403]
    assert [world.review("gil", change["id"]).status_code for _ in range(2)] == [302, 302]
    run_worker()
    [event] = world.events("tool.updated")
    assert (event.actor, event.data["reviewed_by"]) == (world.email("ana"), world.email("gil"))
    assert (status(world, change["id"]), world.status(waiting), world.events("change.unreviewed")) == (
        "applied",
        "stale",
        [],
    )


@pytest.mark.parametrize("how", ["moved", "denied", "withdrawn", "expired", "demoted", "widened"])
def test_a_change_that_is_void_saves_nothing(two_admins, how):
    world = two_admins
    change = (
        edit(world, "post", "policies/", {"name": "p"} | ALLOW)
        if how == "widened"
        else edit(world, "patch", "tools/rollback/", ALLOW)
    )
    key = change.json()["id"]
    if how == "moved":
        world.edit("tool", "rollback", title="Moved")
    elif how == "denied":
        world.review("gil", key, "deny")
    elif how == "withdrawn":
        assert [edit(world, "delete", f"changes/{key}/", by=name).status_code for name in ("gil", "ana")] == [409, 204]
    elif how == "expired":
        with world.scope():
            Approval.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    elif how == "demoted":
        world.edit("member", world.email("ana"), roles=[])
    else:
        world.put("tool", NEW)
    before = exported(world)
    world.review("gil", key)
    assert exported(world) == before
    assert status(world, key) == {"denied": "denied", "withdrawn": "cancelled", "expired": "expired"}.get(how, "stale")
    with world.scope():
        assert not ChangeSet.objects.exists()


def test_a_waiting_secret_is_shown_nowhere_and_arrives(two_admins):
    provider = {"name": "a", "issuer": "https://a.example", "client_id": "a", "secret": "a-client-secret"}
    change = edit(two_admins, "post", "identity_providers/", provider)
    shown = change.text + two_admins.browser("gil").get(change.json()["url"]).text
    two_admins.review("gil", change.json()["id"])
    assert "a-client-secret" not in shown + json.dumps([event.data for event in two_admins.events()])
    with two_admins.scope():
        assert KINDS["identity_provider"].find("a").reveal() == "a-client-secret"


@pytest.mark.parametrize("door", ["form", "upload", "bundle", "restore", "api restore", "delete"])
def test_every_door_leads_to_review(two_admins, door):
    world, browser = two_admins, two_admins.browser("ana")
    world.rules(SRE)
    world.put("policy", {"name": "p", "rules": [SRE | {"quorum": 2}]})
    world.put("policy", {"name": "p", "rules": [SRE | {"quorum": 3}]})
    before = exported(world)
    bundle = {"format": 1, "tenant": {"slug": world.slug}, "policies": [{"name": "p"} | ALLOW]}
    if door == "form":
        url = url_of(world, "policy", "p")
        response = browser.post(url, Form(browser.get(url)).values | rows("rules", {"then": "allow"}))
    elif door == "upload":
        page = browser.post(
            "/admin/bundle/", {"file": SimpleUploadedFile("a.json", json.dumps(bundle).encode())}, follow=True
        )
        assert "It will wait for a second admin" in page.text
        response = browser.post(page.redirect_chain[-1][0], hidden_fields(page))
    elif door == "restore":
        response = browser.post(url_of(world, "policy", "p", "history"), {"restore": 1, "opened_version": 2})
    elif door == "delete":
        response = browser.post(url_of(world, "policy", "p", "delete"), {"post": "yes", "opened_version": 2})
    else:
        request = ("bundle/", bundle) if door == "bundle" else ("history/", {"kind": "policy", "key": "p", "number": 1})
        response = edit(world, "post", *request)
    key = (response.json()["url"] if response.status_code == 202 else response.url).rpartition("/")[2]
    assert exported(world) == before
    world.review("gil", key)
    assert (status(world, key), exported(world) != before) == ("applied", True)


def test_an_import_saves_what_it_can_and_the_rest_waits(two_admins):
    world, browser = two_admins, two_admins.browser("ana")
    world.put("policy", {"name": "lax", "match": {"connections": ["deploys"], "kind": "write"}} | ALLOW)
    paths = {"/a": {"get": {"operationId": "look"}, "post": {"operationId": "poke"}}}
    file = SimpleUploadedFile("api.json", json.dumps({"openapi": "3.1.0", "paths": paths}).encode())
    source = url_of(world, "connection", "deploys").split("/")[4]
    preview = browser.post(f"/admin/import/from/{source}/", {"file": file}).url
    page = browser.post(preview, {"step": [0, 1], "publish_to": "oncall"}, follow=True).text
    assert ("Not imported yet: poke" in page, "Imported 1 item" in page) == (True, True)
    assert {"look", "poke"} & set(world.host().tools()) == {"look"}
    world.edit("toolset", "oncall", description="Edited meanwhile.")
    world.review("gil", world.send("gil", "get", "changes/").json()["results"][0]["id"])
    assert "poke" in world.host().tools()
    with world.scope():
        assert ImportedItem.objects.filter(key="poke").exists()


def test_the_operator_never_waits(two_admins):
    two_admins.rules({"then": "allow"})
    assert two_admins.status(two_admins.ask()) == "succeeded"


def test_a_lone_admins_loosening_is_announced(acme, start, mailoutbox):
    receiver = start(Upstream())
    acme.put("webhook", {"name": "pager", "url": receiver.url, "secret": SECRET, "groups": ["sre"]})
    assert edit(acme, "patch", "tools/rollback/", ALLOW).status_code == 200
    assert edit(acme, "patch", "tools/rollback/", {"rules": [SRE]}).status_code == 200
    run_worker()
    [message], [request] = mailoutbox, receiver.received
    assert (message.to, "rollback could run with no approval" in message.body) == ([acme.email("dee")], True)
    assert (request.json["type"], len(acme.events("change.unreviewed"))) == ("change.unreviewed", 1)


def test_a_dry_run_replays_calls_and_names_the_requests_that_it_would_void(acme):
    host = acme.host()
    voided, kept = acme.ask(host, name="db"), acme.ask(host)
    acme.plan({"name": "db"}, {"name": "web"})
    host.call("get_service", name="db")
    rules = [{"when": 'args.name == "db"', "then": "deny"}]
    bundle = {
        "format": 1,
        "tenant": {"slug": acme.slug},
        "policies": [{"name": "p", "match": {"kind": "write"}, "rules": rules}],
    }
    impact = edit(acme, "post", "bundle/?dry_run=true", bundle).json()["impact"]
    assert impact["replay"] == ["2 of last week's 5 calls would now be denied: rollback."]
    assert (len(impact["voided"]), voided in impact["voided"], acme.status(voided)) == (2, True, "pending_approval")
    edit(acme, "post", "bundle/", bundle)
    run_worker()
    assert [acme.status(key) for key in (*impact["voided"], kept)] == ["stale", "stale", "pending_approval"]

    bundle["policies"][0]["rules"] = [{"when": 'args.ticket_pin == "1"', "then": "deny"}]
    assert "could not be replayed" in edit(acme, "post", "bundle/?dry_run=true", bundle).json()["impact"]["replay"][0]

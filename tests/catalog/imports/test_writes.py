"""An imported write can be read by its approver, and is bound to the version of its object."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from catalog.models import ImportedItem
from tests.support.forms import Form, url_of
from tests.support.host import operation
from tests.support.world import run_worker

pytestmark = pytest.mark.once

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PUBLISH = ("--publish-to", "oncall")


def holding(**fields):
    return {"content": {"application/json": {"schema": {"properties": fields}}}}


def pair(reply, path="/files/{id}", **write):
    """The write comes first, though it must be saved second."""
    put = {"operationId": "update", "requestBody": holding(text=TEXT, sha=TEXT)} | write
    return {path: {"put": put, "get": {"operationId": "read", "responses": {"200": reply}}}}


def test_the_effect_says_what_is_done_to_what_and_shows_no_secret(acme, load):
    fields = holding(name=TEXT, size=NUMBER, apiKey=TEXT, pin=NUMBER, owner=TEXT | {"writeOnly": True}, notes=TEXT)
    write = {"operationId": "op", "summary": "Resize a {{ disk }}.", "requestBody": fields}
    load({"/disks/{id}/{token}": {"post": write}}, *PUBLISH)
    arguments = {
        "id": "d1",
        "token": "s1",
        "name": "n",
        "size": 5,
        "apiKey": "s2",
        "pin": 1,
        "owner": "s",
        "notes": "x",
    }
    asked = acme.operation(operation(acme.host().call("op", **arguments, operation_key="k"))["id"])
    assert (asked.target, asked.effect) == (
        "/disks/d1/(token)",
        "Resize a disk (POST /disks/d1/(token)), name: n, size: 5",
    )


def test_secret_arguments_stay_out_of_the_audit_log(acme, load):
    hidden = {"type": "array", "items": TEXT | {"format": "password"}}
    users = {"type": "array", "items": {"properties": {"password": TEXT, "login": TEXT}}}
    fields = holding(password=TEXT, key_id=hidden, users=users, page_token=TEXT, username=TEXT)
    query = [{"name": "owner", "in": "query", "schema": TEXT | {"writeOnly": True}}]
    load({"/s/{secretname}": {"post": {"operationId": "op", "requestBody": fields, "parameters": query}}}, *PUBLISH)
    assert acme.document("tool", "op")["sensitive"] == ["password", "key_id", "/users/*/password"]
    secrets = {"password": "hush1", "key_id": ["hush2"], "users": [{"password": "hush3"}]}
    result = acme.host().call("op", secretname="db", username="ann", owner="o", **secrets, operation_key="k")
    assert acme.operation(operation(result)["id"]).effect == "Op (POST /s/db), username: ann"
    assert "hush" not in str([event.data for event in acme.events()])


def test_the_effect_shows_a_switch_however_many_come_before_it(acme, load):
    fields = holding(**{f"allow_{n}": {"type": "boolean"} for n in range(30)}, private={"type": "boolean"})
    load({"/repo": {"patch": {"operationId": "op", "requestBody": fields}}}, *PUBLISH)
    asked = operation(acme.host().call("op", private=False, operation_key="k"))
    assert acme.operation(asked["id"]).effect.lower().endswith("private: false")


def test_a_renamed_placeholder_makes_no_second_tool_without_the_rules(acme, load):
    load({"/vm/{id}": {"delete": {"operationId": "wipe"}}})
    report = load({"/vm/{vmId}": {"delete": {"operationId": "wipe"}}})
    assert ("wipe already makes this request" in report, "new tool" in report) == (True, False)
    acme.remove("tool", "wipe")
    assert load({"/vm/{vmId}": {"delete": {"operationId": "wipe"}}}).startswith("new tool")


def test_an_imported_effect_gives_way_to_an_admin_s_edit(acme, load):
    paths = {"/x": {"post": {"operationId": "op", "requestBody": holding(name=TEXT)}}}
    load(paths)
    acme.edit("tool", "op", fixed={"name": "{{ actor.email }}"})
    assert (acme.document("tool", "op")["effect"], load(paths)) == ("Op (POST /x)", "")
    acme.edit("tool", "op", kind="read")
    assert ("effect" in acme.document("tool", "op"), load(paths)) == (False, "")


def test_the_suggested_version_stops_a_stale_write_and_reaches_the_service(acme, service, load):
    load(pair(holding(sha=TEXT)), *PUBLISH)
    service.answer = lambda request: (200, {"sha": "new"})
    host = acme.host()
    assert operation(host.call("update", id="1", object_version="old", operation_key="a"))["status"] == "stale"
    acme.decide("cho", operation(host.call("update", id="1", text="t", object_version="new", operation_key="b"))["id"])
    run_worker()
    assert [(request.path, request.json) for request in service.writes] == [("/files/1", {"text": "t", "sha": "new"})]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (pair({"headers": {"ETag": {}}}), {"send_as": "If-Match"}),
        (pair(holding(version=NUMBER)), {"pointer": "/version"}),
        (pair(holding(version=TEXT)), {"from": "request"}),
        (
            pair(holding(metadata={"properties": {"resourceVersion": TEXT}})),
            {"pointer": "/metadata/resourceVersion", "send_as": "/metadata/resourceVersion"},
        ),
        (pair(holding(db={"properties": {"password": TEXT}})), "may hold a secret"),
        (pair(holding(sha=TEXT), "/secrets/{id}"), "may hold a secret"),
        (pair(holding(items={"type": "array"}), "/{id}/files"), "not answer with one object"),
        (pair(holding(name=TEXT), responses={"201": {}}), "may create the object"),
    ],
)
def test_a_version_is_suggested_only_where_it_is_safe(acme, load, paths, expected):
    report, version = load(paths), acme.document("tool", "update").get("version")
    if isinstance(expected, str):
        assert (version, expected in report) == (None, True)
    else:
        assert version == {"tool": "read", "arguments": {"id": "{{ id }}"}, **expected}
    assert load(paths) == ""


def test_a_write_that_is_picked_alone_has_no_version_and_says_so(acme, load):
    assert "It has no version, as read was not imported" in load(pair(holding(sha=TEXT)), "--only", "update")
    assert "version" not in acme.document("tool", "update")
    assert load(pair(holding(sha=TEXT))) == "new tool read (GET /files/{id})\n"


def test_the_console_saves_the_read_first_and_shows_the_notes(acme, service):
    admin, page = acme.browser("ana"), f"/admin/import/from/{acme.edit('connection', 'api').pk}/"
    content = json.dumps({"openapi": "3.0.3", "paths": pair(holding(sha=TEXT))}).encode()
    preview = admin.post(page, {"file": SimpleUploadedFile("api.json", content)}).url
    assert "Note: If read is imported too, this runs only if the object exists" in admin.get(preview).text
    admin.post(preview, {"step": [0, 1]})
    assert acme.document("tool", "update")["version"]["tool"] == "read"


def test_what_an_earlier_release_imported_changes_only_when_accepted(acme, load):
    paths = {"/x": {"post": {"operationId": "op", "summary": "Words"}}}
    load(paths)
    earlier = acme.document("tool", "op") | {"effect": "Words"}
    acme.put("tool", earlier)
    with acme.scope():
        ImportedItem.objects.update(document=earlier)
    assert "--accept imports it anew" in load(paths, "--check") + load(paths)
    assert acme.document("tool", "op") == earlier
    load(paths, "--accept")
    assert acme.document("tool", "op")["effect"] == "Words (POST /x)"


def test_publishing_more_than_a_host_takes_says_so_and_offers_search(acme, load, monkeypatch):
    monkeypatch.setattr("catalog.editing.publishing.MOST_TOOLS", 7)
    paths = {f"/p{n}": {"get": {}} for n in range(3)}
    for options in (["--dry-run"], []):
        assert "up to 10 tools, but some hosts take only 7. Run this with --search" in load(paths, *PUBLISH, *options)
    with acme.scope():
        picked = acme.edit("tool", "get_p0").pk
    action = {"action": "publish", "toolset": "oncall", "_selected_action": [picked]}
    assert "Turn on search for oncall</a>" in acme.browser("ana").post("/admin/catalog/tool/", action, follow=True).text
    admin = acme.browser("ana")
    page = url_of(acme, "toolset", "oncall")
    assert "Turn on search for oncall</a>" in admin.post(page, Form(admin.get(page)).values, follow=True).text
    assert load(paths, *PUBLISH, "--search") == ""
    assert ("search_tools" in (tools := acme.host().tools()), "get_p0" in tools) == (True, False)


def test_a_list_that_is_too_long_counts_every_toolset_of_the_group(acme, load, monkeypatch):
    monkeypatch.setattr("catalog.editing.publishing.MOST_LISTED_BYTES", 200)
    acme.put("toolset", {"name": "more", "groups": acme.document("toolset", "oncall")["groups"]})
    report = load({"/x": {"get": {}}}, "--publish-to", "more")
    assert ("up to 8 tools" in report, "more than most models can read" in report) == (True, True)

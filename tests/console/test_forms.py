"""Rows, the YAML view, secrets, repeats, and messages that must be true."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import Client

from catalog.formats import yamltext
from tests.support.forms import Form, errors_of, rows, url_of
from tests.support.world import hidden_fields

SCHEMA = {
    "type": "object",
    "$defs": {"Tag": {"type": "string", "maxLength": 9}},
    "properties": {
        "name": {"type": "string", "pattern": "^[a-z]+$", "description": "Two\r\nlines "},
        "release": {"type": ["string", "null"], "enum": ["a,b", None]},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tag": {"$ref": "#/$defs/Tag"},
        "free": True,
        "size": {"type": "integer", "enum": [1, 2]},
    },
    "required": ["release", "name"],
    "additionalProperties": False,
}


@pytest.fixture
def admin(acme):
    return acme.browser("ana")


@pytest.fixture
def tool(acme):
    fixed, rule = (
        {"by": "007", "count": 7, "deep": {"a": [None]}},
        {"then": "approve", "escalate": {"after": "5m", "to": "sre"}},
    )
    acme.edit(
        "tool",
        "rollback",
        input_schema=SCHEMA,
        sensitive=[],
        fixed=fixed,
        annotations={"openWorldHint": False},
        rules=[rule],
    )
    return url_of(acme, "tool", "rollback")


def test_changing_one_cell_changes_nothing_else(acme, admin, tool):
    wanted, form = acme.document("tool", "rollback"), Form(admin.get(tool)).values
    admin.post(tool, form | {"input_schema-5-schema.enum": "1\r\n3", "rules-0-expires": "2h", "fixed-1-value": "8"})
    wanted["input_schema"]["properties"]["size"]["enum"], wanted["fixed"]["count"] = [1, 3], 8
    wanted["rules"][0]["expires"] = "2h"
    assert acme.document("tool", "rollback") == wanted


def test_rows_are_moved_and_removed(acme, admin):
    acme.rules(
        first := {"when": "args.name == 'a'", "then": "deny"},
        second := {"when": "true", "then": "confirm"},
        {"then": "deny"},
    )
    admin.post(url := url_of(acme, "tool", "rollback"), Form(admin.get(url)).values | {"rules-row": ["1", "0"]})
    assert acme.document("tool", "rollback")["rules"] == [second, first]


def test_what_is_typed_goes_to_the_yaml_view_and_back_and_nothing_is_saved_on_the_way(acme, admin, tool):
    stored = acme.document("tool", "rollback")
    as_yaml = Form(admin.post(tool, Form(admin.get(tool)).values | {"title": "Typed", "_switch": ""})).values
    assert yamltext.load(as_yaml["yaml"]) == stored | {"title": "Typed"}
    as_yaml["yaml"] = as_yaml["yaml"].replace("openWorldHint", "idempotentHint")
    as_fields = Form(admin.post(tool, as_yaml | {"_switch": ""})).values
    assert acme.document("tool", "rollback") == stored
    assert admin.post(tool, as_fields).status_code == 302
    assert acme.document("tool", "rollback") == stored | {"title": "Typed", "annotations": {"idempotentHint": False}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: rollback\nrules: 5", "line 2: rules"),
        ("{", "not valid YAML"),
        ("name: other", "must stay"),
        ("- a", "must"),
    ],
)
@pytest.mark.parametrize("button", ["_save", "_switch"])
def test_a_mistake_in_the_yaml_view_keeps_the_text(admin, tool, text, words, button):
    page = admin.post(tool, {"yaml": text, "opened_version": 2, button: ""})
    assert (words in errors_of(page)["yaml"][0], Form(page).values["yaml"]) == (True, text.replace("\n", "\r\n"))


def test_fields_that_no_longer_apply_are_dropped_and_not_asked_for(acme, admin):
    url = url_of(acme, "tool", "rollback")
    admin.post(url, Form(admin.get(url)).values | {"access": "read", "rules-row": []})
    assert acme.document("tool", "rollback").keys().isdisjoint(["version", "effect"])


def test_choosing_a_reader_fills_in_its_arguments(acme, admin):
    acme.edit("tool", "rollback", version=None)
    admin.post(url := url_of(acme, "tool", "rollback"), Form(admin.get(url)).values | {"version_tool": "get_service"})
    assert acme.document("tool", "rollback")["version"] == {"tool": "get_service", "arguments": {"name": "{{ name }}"}}


def test_a_typed_secret_survives_an_error_and_a_new_host_needs_it_again(acme, admin, deploys):
    form = Form(admin.get(url := url_of(acme, "connection", "deploys"))).values
    assert "secret is needed" in errors_of(admin.post(url, form | {"url": "https://other.example"}))["secret"][0]
    again = Form(admin.post(url, form | {"secret": "typed-once", "timeout": "soon"})).values
    assert admin.post(url, again | {"timeout": "9s"}).status_code == 302
    acme.host().call("get_service", name="api")
    assert deploys.received[0].headers["Authorization"] == "Bearer typed-once"
    assert "was erased" in admin.post(url, Form(admin.get(url)).values | {"auth_type": ""}, follow=True).text


def test_mappings_and_client_lists_are_rows(acme, admin):
    provider = {"name": "corp", "issuer": "https://a.example", "client_id": "a", "secret": "b"}
    groups = rows("groups", {"key": "Ops: EU", "value": "sre"}, {"key": "Ops: EU", "value": "eu"})
    admin.post(url := "/admin/connectors/identityprovider/add/", Form(admin.get(url)).values | provider | groups)
    assert acme.document("identity_provider", "corp")["groups"] == {"Ops: EU": ["sre", "eu"]}
    url = url_of(acme, "tenant", acme.slug)
    admin.post(url, Form(admin.get(url)).values | rows("blocked_clients", {"value": "tokens"}, {"value": ""}))
    assert acme.document("tenant", acme.slug)["blocked_clients"] == ["tokens"]
    admin.post(url, Form(admin.get(url)).values | {"blocked_clients-row": []})
    assert "blocked_clients" not in acme.document("tenant", acme.slug)


def test_a_groups_form_changes_only_those_who_were_ticked_or_unticked(acme, admin):
    form = Form(admin.get(url := url_of(acme, "group", "sre"))).values
    acme.edit("member", acme.email("ana"), groups=["sre"])
    admin.post(url, form | {"members": [*{*form["members"], acme.email("dee")} - {acme.email("cho")}]})
    assert ["sre" in acme.actor(name).groups for name in ("ana", "cho", "dee")] == [True, False, True]


@pytest.mark.parametrize("text", ["Fixes bug #123", "no", " 007 ", "a: b", "[x]"])
def test_try_it_sends_text_as_typed(acme, admin, tool, deploys, text):
    acme.edit("tool", "rollback", rules=[{"then": "allow"}], version=None)
    typed = {"name": "a", "release": "a,b", "note": text, "free": text, "tag": "#1"}
    page = admin.get(url := url_of(acme, "tool", "rollback", "try"))
    admin.post(url, hidden_fields(page) | {f"argument-{name}": value for name, value in typed.items()})
    assert {name: deploys.writes[0].json[name] for name in ("note", "free", "tag")} == {
        "note": text,
        "free": text,
        "tag": "#1",
    }


def test_a_deletion_names_what_depends_on_it_and_can_be_undone(acme, admin):
    before = acme.document("tool", "rollback"), acme.document("toolset", "oncall")
    page = admin.get(url := url_of(acme, "tool", "rollback", "delete"))
    assert "taken out of the toolset oncall" in page.text
    assert "Undo it from History" in admin.post(url, hidden_fields(page), follow=True).text
    assert "Undo the deletion of rollback" in admin.get("/admin/history/?deleted").text
    history = admin.get(url.replace("delete", "change"), follow=True)
    number = re.search(r'value="(\d+)">Undo the deletion', history.text)[1]
    assert (
        "is back"
        in admin.post(history.request["PATH_INFO"], hidden_fields(history) | {"restore": number}, follow=True).text
    )
    assert (acme.document("tool", "rollback"), acme.document("toolset", "oncall")) == before


def test_a_prompt_and_its_runbook_stay_together(acme):
    def embedding(uri):
        return acme.send("ana", "post", "prompts/", {"name": "p", "messages": [{"runbook": uri}]})

    acme.put("runbook", {"uri": "runbook://spare", "text": "a"})
    assert "there is no runbook" in embedding("runbook://spar").text
    assert embedding("runbook://spare").status_code == 201
    assert (
        "still used by the prompt p"
        in acme.browser("ana").get(url_of(acme, "runbook", "runbook://spare", "delete")).text
    )


def test_an_action_that_changes_nothing_says_so(acme, admin):
    def act(action, **more):
        key = url_of(acme, "tool", "rollback").split("/")[4]
        return admin.post(
            "/admin/catalog/tool/", {"action": action, "_selected_action": key, "index": 0, **more}, follow=True
        ).text

    assert "Not stopped: rollback" in act("start")
    assert "Already in oncall: rollback" in act("publish", toolset="oncall")
    assert ("Stopped: rollback" in act("stop"), "Already stopped" in act("stop")) == (True, True)
    assert "badge-stopped" in admin.get("/admin/view-as/", {"member": acme.email("ben")}).text
    assert ("Withdrawn from" in act("withdraw"), "Not in any toolset" in act("withdraw")) == (True, True)
    url = url_of(acme, "tool", "rollback")
    assert "Nothing was different" in admin.post(url, Form(admin.get(url)).values, follow=True).text
    acme.remove("tool", "rollback")
    assert "Started again: rollback" in admin.post("/admin/writes/", {"start_tool": "rollback"}, follow=True).text


def test_a_double_click_and_a_reload_make_one_token_and_show_it_each_time(acme):
    browser, url = acme.browser("ben"), "/admin/access/authorization/token/"
    form = hidden_fields(browser.get(url)) | {"name": "Script", "endpoint": acme.host("cho").url, "days": 1}

    def send(_):
        twin = Client(SERVER_NAME="127.0.0.1")
        twin.cookies.update(browser.cookies)
        return re.search(r"sbx_[\w-]+", twin.post(url, form).text)[0]

    with ThreadPoolExecutor(2) as clicks:
        assert len({*clicks.map(send, range(2)), send(None)}) == 1
    assert len(acme.events("token.issued", subject=acme.email("ben"))) == 1


@pytest.mark.parametrize(("values", "wanted"), [(["a", "", None], ["a", None, "3", ""]), ([1, 2], [1, 2, 3])])
def test_adding_a_value_leaves_the_others_as_they_are(acme, admin, values, wanted):
    acme.edit("tool", "get_service", input_schema={"type": "object", "properties": {"name": {"enum": values}}})
    form = Form(admin.get(url := url_of(acme, "tool", "get_service"))).values
    admin.post(url, form | {"input_schema-0-schema.enum": form["input_schema-0-schema.enum"] + "\r\n3"})
    assert acme.document("tool", "get_service")["input_schema"]["properties"]["name"]["enum"] == wanted


def test_a_mapping_to_no_role_stays_so(acme, admin):
    acme.put(
        "identity_provider", {"name": "corp", "issuer": "https://a.example", "client_id": "a", "roles": {"Staff": []}}
    )
    admin.post(url := url_of(acme, "identity_provider", "corp"), Form(admin.get(url)).values | {"confirm_within": "8h"})
    assert [acme.document("identity_provider", "corp")[key] for key in ("roles", "confirm_within")] == [
        {"Staff": []},
        "8h",
    ]

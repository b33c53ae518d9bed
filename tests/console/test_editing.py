import pytest

from catalog.editing.differences import changed_lines
from catalog.models import Tool
from tests.support.forms import Form, errors_of, rows, url_of
from tests.support.world import hidden_fields


@pytest.fixture
def admin(acme):
    return acme.browser("ana")


def test_saving_any_form_untouched_changes_nothing(acme, admin):
    acme.put("webhook", {"name": "chat", "format": "slack", "url": "https://chat.example/secret"})
    acme.put("tool", {"name": "whoami", "python": "toolbox.whoami"})
    before = len(acme.events())
    items = [
        *(("tool", name) for name in ("rollback", "get_service", "whoami")),
        *(("runbook", "runbook://checkout"), ("prompt", "incident_review"), ("toolset", "oncall"), ("webhook", "chat")),
        *(("connection", "deploys"), ("member", acme.email("cho")), ("group", "sre"), ("tenant", acme.slug)),
    ]
    for item in items:
        page = admin.get(url := url_of(acme, *item))
        assert "secret-123" not in page.text
        assert admin.post(url, Form(page).values).status_code == 302, item
    assert acme.events()[before:] == []


def test_an_admin_makes_a_working_tool_with_forms_alone(acme, admin, deploys):
    def add(model, **values):
        assert admin.post(f"/admin/{model}/add/", {"opened_version": 0, **values}).status_code == 302

    add(
        "connectors/connection",
        name="api",
        type="http",
        url=deploys.url,
        timeout="5s",
        auth_type="bearer",
        secret="typed-in",
    )
    arguments = rows("input_schema", {"key": "id", "schema.type": "string"})
    add("catalog/tool", name="look", access="read", connection="api", method="GET", path="/x/{id}", **arguments)
    add("catalog/toolset", name="all", groups=["everyone"], tools=["look"])
    assert not acme.host("dee").call("look", id="1")["isError"]
    assert deploys.received[0].headers["Authorization"] == "Bearer typed-in"
    event = acme.events("tool.created")[-1]
    assert (event.actor, event.data["via"]) == (acme.email("ana"), "console")


def test_a_mistake_is_shown_at_its_field(acme, admin):
    url = url_of(acme, "tool", "rollback")
    for field, typed, words in (
        ("rules", rows("rules", {"when": "args.x", "then": "allow"}), "Rule 1, When: the tool has no"),
        ("rules", rows("rules", {"then": "approve", "quorum": "two"}), "Rule 1, How many: write a whole number"),
        ("rules", rows("rules", {"then": "approve", "approvers": "sree"}), "Approvers: there is no group 'sree'"),
        ("path", {"path": "x"}, "leading slash"),
        ("path", {"path": "/{nothing}"}, "is not one of the arguments"),
        ("version_pointer", {"version_pointer": "version"}, "JSON Pointer"),
        ("version_arguments", rows("version_arguments", {"key": "id", "value": "1"}), "has no such argument"),
        ("input_schema", rows("input_schema", {"key": "a"}, {"key": "a"}), "Argument 2, Name: a is listed twice"),
    ):
        assert words in errors_of(admin.post(url, Form(admin.get(url)).values | typed))[field][0]


def test_two_admins_do_not_silently_overwrite_each_other(acme, admin):
    opened = Form(admin.get(url := url_of(acme, "tool", "rollback"))).values
    acme.edit("tool", "rollback", description="Theirs.")
    assert "Someone else changed this tool" in admin.post(url, opened | {"description": "Mine."}).text
    assert acme.document("tool", "rollback")["description"] == "Theirs."


def test_adding_does_not_replace_an_item_of_the_same_name(acme, admin):
    assert "There already is" in admin.post("/admin/catalog/toolset/add/", {"opened_version": 0, "name": "oncall"}).text


def test_history_shows_the_difference_and_restores(acme, admin):
    acme.edit("runbook", "runbook://checkout", title="Till")
    page = admin.get(url := url_of(acme, "runbook", "runbook://checkout", "history"))
    assert ">-title: Checkout<" in page.text
    admin.post(url, hidden_fields(page) | {"restore": 1})
    assert acme.document("runbook", "runbook://checkout")["title"] == "Checkout"


def test_deleting_is_audited_and_refused_while_the_item_is_in_use(acme, admin):
    assert "still used by rollback" in admin.post(url_of(acme, "tool", "get_service", "delete"), {"post": "yes"}).text
    admin.post(url_of(acme, "tool", "rollback", "delete"), {"post": "yes"})
    with acme.scope():
        assert [tool.name for tool in Tool.objects.all()] == ["get_service"]
    assert acme.events("tool.deleted")[0].actor == acme.email("ana")


def test_a_form_cannot_name_another_tenants_item(acme, other, admin):
    other.put("connection", {"name": "theirs", "url": "https://a.example"})
    page = admin.get(url := url_of(acme, "tool", "rollback"))
    assert "theirs" not in page.text
    assert "Select a valid choice" in admin.post(url, Form(page).values | {"connection": "theirs"}).text


def test_a_form_opened_in_one_tenant_never_saves_into_another(acme, other):
    other.put("member", {"email": acme.email("ana"), "roles": ["admin"]})
    admin = acme.browser("ana", enforce_csrf_checks=True)
    form = hidden_fields(admin.get(f"/admin/tenants/group/add/?tenant={acme.slug}", follow=True)) | {"name": "new"}
    admin.get(f"/admin/?tenant={other.slug}")
    assert "This form is out of date" in admin.post("/admin/tenants/group/add/", form).text
    form = hidden_fields(admin.get("/admin/tenants/group/add/")) | {"name": "new"}
    other.remove("member", acme.email("ana"))
    assert admin.post("/admin/tenants/group/add/", form).status_code == 403
    assert acme.events(subject="new") == other.events(subject="new") == []


def test_a_form_keeps_to_its_tenant_even_if_its_csrf_token_is_good_again(acme, other):
    other.put("member", {"email": acme.email("ana"), "roles": ["admin"]})
    admin = acme.browser("ana")
    form = hidden_fields(admin.get(f"/admin/tenants/group/add/?tenant={acme.slug}", follow=True)) | {"name": "new"}
    admin.get(f"/admin/?tenant={other.slug}")
    assert "This form is out of date" in admin.post("/admin/tenants/group/add/", form).text
    assert other.events(subject="new") == []


def test_an_item_is_not_deleted_over_an_edit_that_its_page_did_not_show(acme, admin):
    form = hidden_fields(admin.get(url := url_of(acme, "prompt", "incident_review", "delete")))
    acme.edit("prompt", "incident_review", title="Theirs")
    assert "Someone else changed this prompt" in admin.post(url, form).text
    assert admin.post(url, hidden_fields(admin.get(url))).status_code == 302


def test_the_arguments_of_the_operators_command_reach_neither_history_nor_the_log(acme, admin):
    acme.put("connection", {"name": "local", "type": "mcp", "command": ["server", "--token", "op-secret"]})
    page = admin.get(url_of(acme, "connection", "local", "history")).text
    assert ("server" in page, "op-secret" in page + str(acme.events(subject="local")[0].data)) == (True, False)


def test_a_small_change_to_a_large_item_is_shown_as_one():
    def document(kind):
        return {"text": "a line\n" * 9000 + kind, "schema": {f"p{n}": {"type": "string"} for n in range(2000)}}

    assert [line for kind, line in changed_lines(document("old"), document("new")) if kind != "same"] == [
        '-old",',
        '+new",',
    ]

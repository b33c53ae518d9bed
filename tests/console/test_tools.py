"""The tool editor's checks, trying a tool, testing a connection, and the dashboard that counts them."""

import pytest
from django.utils.html import strip_tags

from gateway.jobs import statistics
from gateway.models import Health
from tests.support.forms import Form, rows, url_of
from tests.support.world import hidden_fields, run_worker


@pytest.fixture
def admin(acme):
    return acme.browser("ana")


def preview(acme, admin, **changes):
    url = url_of(acme, "tool", "rollback")
    response = admin.post(
        f"/admin/catalog/tool/preview/?item={url.split('/')[-3]}", Form(admin.get(url)).values | changes
    )
    return " ".join(strip_tags(response.text).split())


def test_the_rule_tester_judges_the_unsaved_form_and_leaves_no_trace(acme, admin, deploys):
    before = len(acme.events())
    rules = rows("rules", {"when": '"sre" in actor.groups', "then": "approve", "quorum": "5"}, {"then": "deny"})
    sample = rules | {"sample_arguments": "{name: api, release: v1, ticket_pin: '4821'}"}
    as_ben = preview(acme, admin, sample_caller=acme.email("ben"), **sample)
    assert all(words in as_ben for words in ("Rule 1", "Roll api back to v1", "It needs 5 approvers"))
    assert "Verdictdeny" in preview(acme, admin, **sample)
    assert "is a required property" in preview(acme, admin, sample_arguments="name: api")
    assert "Before this can be saved: Rules:" in preview(acme, admin, **rows("rules", {"then": "maybe"}))
    assert (acme.events()[before:], deploys.received, acme.document("tool", "rollback")["rules"][0]["then"]) == (
        [],
        [],
        "allow",
    )


def test_the_editor_says_what_hosts_would_do_with_a_tool(acme, admin):
    assert "Nothing here is known to trouble a host" in preview(acme, admin)
    schema = "{type: object, anyOf: [{}], properties: {name: {}, release: {type: array}, ticket_pin: {}, 'a b': {}}}"
    said = preview(
        acme,
        admin,
        yaml=f"{{name: rollback, connection: deploys, http: {{method: POST, path: /}}, input_schema: {schema}}}",
    )
    assert all(words in said for words in ("without `items`", "flattens anyOf", "a b", "no description"))


def test_trying_a_draft_applies_its_rules_and_is_audited(acme, admin, deploys):
    acme.edit("toolset", "oncall", tools=[])
    acme.edit("tool", "get_service", rules=[{"when": "args.name == 'vault'", "then": "deny"}])
    url = url_of(acme, "tool", "get_service", "try")
    assert "v42" in admin.post(url, {"argument-name": "api"}).text
    assert "Rule 1 denies" in admin.post(url, {"argument-name": "vault"}).text
    assert "is a required property" in admin.post(url, {}).text
    calls = [(event.client, event.outcome) for event in acme.events("tool.called")]
    assert calls == [("signalbox-console", outcome) for outcome in ("succeeded", "denied", "invalid")]
    assert len(deploys.received) == 1


def test_a_tried_write_waits_for_someone_else_and_runs_once(acme, admin, deploys):
    acme.edit("member", acme.email("ana"), roles=["admin", "approver"], groups=["sre"])
    acme.edit("tenant", acme.slug, allowed_clients=["claude.ai"])
    url = url_of(acme, "tool", "rollback", "try")
    form = hidden_fields(admin.get(url)) | {"argument-name": "api", "argument-release": "v1"}
    first, second = (admin.post(url, form).url for _ in range(2))
    asked = first.rpartition("/")[2]
    assert (second, acme.decide("ana", asked).status_code, deploys.writes) == (first, 409, [])
    acme.decide("cho", asked)
    run_worker()
    assert (len(deploys.writes), "The result" in admin.get(first).text) == (1, True)


def test_a_tried_write_dies_with_the_admins_role(acme, admin):
    url = url_of(acme, "tool", "rollback", "try")
    form = hidden_fields(admin.get(url)) | {"argument-name": "api", "argument-release": "v1"}
    asked = admin.post(url, form).url.rpartition("/")[2]
    acme.edit("member", acme.email("ana"), roles=[])
    run_worker()
    assert acme.status(asked) == "stale"


@pytest.mark.parametrize(
    ("answer", "ok", "words"),
    [
        ((200, {}), True, "It answered"),
        ((404, {}), True, "reachable"),
        ((401, {}), False, "credential"),
        ((403, {}), False, "HTTP 403"),
        ((503, {}), False, "HTTP 503"),
        (None, False, "broke"),
    ],
)
def test_a_connection_test_tells_reachable_from_refused_from_down(acme, admin, deploys, answer, ok, words):
    deploys.on_read = lambda request: answer
    assert words in admin.post(url_of(acme, "connection", "deploys", "test"), follow=True).text
    with acme.scope():
        assert Health.objects.get().ok is ok
    assert deploys.received[0].headers["Authorization"] == "Bearer upstream-secret-123"


def test_the_dashboard_counts_each_call_once_and_shows_a_failing_connection(acme, other, admin, deploys, monkeypatch):
    monkeypatch.setattr(statistics, "_BACKLOG", 0)
    other.host().call("get_service", name="api")
    host = acme.host()
    for name in ("api", "missing"):
        host.call("get_service", name=name)
    acme.ask(name="sandbox")
    assert "healthy" in admin.get("/admin/").text
    deploys.on_write = lambda request: (502, {})
    acme.ask(name="sandbox")
    while statistics.count_everywhere():
        pass
    for span in ("hour", "day", "week"):
        page = admin.get(f"/admin/?span={span}")
        calls, errors, latency = (chart.headline for chart in page.context["charts"])
        assert (calls, errors, latency.endswith("s")) == ("4", "2", True)
    assert all(words in page.text for words in ("failing", "HTTP 502", "Unknown outcomes"))
    assert "charts" not in acme.browser("ben").get("/admin/").context

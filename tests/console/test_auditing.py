"""An auditor's questions, and the pages around a decision."""

import csv
import io
import re
import shlex
from datetime import timedelta
from html import unescape

import pytest
from django.core import mail
from django.core.management import CommandError
from django.utils import timezone

from audit import appending
from foundation.text.display import visible
from gateway.models import Operation
from tests.support.downloads import content_of
from tests.support.host import operation, text
from tests.support.processes import run_here
from tests.support.world import run_worker


def rows_of(response):
    return list(csv.DictReader(io.StringIO(content_of(response).decode("utf-8-sig"))))


@pytest.mark.parametrize("span", ["hour", "day", "week"])
def test_the_overviews_figures_are_what_its_lists_show(acme, deploys, monkeypatch, span):
    host, now, length = acme.host(), timezone.now, {"hour": 1, "day": 24, "week": 168}[span]
    for minutes in (-8, 8):
        with monkeypatch.context() as patch:
            then = now() - timedelta(hours=length, minutes=minutes)
            patch.setattr(appending, "timezone", type("Clock", (), {"now": lambda then=then: then}))
            host.call("get_service", name="missing")
            acme.decide("cho", old := acme.ask(release=f"v{minutes + 8}"))
        with acme.scope():
            Operation.objects.filter(pk=old).update(created_at=then)
    deploys.on_write = lambda request: (500, {})
    run_worker()
    corrected = acme.ask(name="sandbox", operation_key="a")
    acme.ask(name="sandbox", operation_key="a")
    browser = acme.browser("ana")
    browser.get("/admin/")
    browser.post(acme.page(corrected), {"action": "happened", "reason": "It did."})

    calls, errors, _ = browser.get("/admin/", {"span": span}).context_data["charts"]
    counts = [browser.get(url).context_data["count"] for chart in (calls, errors) for _, url in chart.links]
    assert (calls.headline, errors.headline, errors.note, counts) == ("4", "2", "50.0% of calls", [4, 1, 1])


def test_polls_and_repeats_push_nothing_off_an_operations_timeline(acme):
    host = acme.host()
    for _ in range(12):
        host.status(asked := acme.ask(host, operation_key="a"))
    acme.decide("cho", asked)
    run_worker()
    page = acme.browser("dee").get(acme.page(asked)).text
    assert all(words in page for words in ("approval.decided", "operation.finished", "not shown: 19"))


def test_the_verify_pages_command_works_on_the_files_as_they_were_downloaded(acme, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    browser = acme.browser("dee")

    def save(path):
        response = browser.get(f"/admin/audit/event/{path}/")
        (tmp_path / response["Content-Disposition"].split('"')[1]).write_bytes(content_of(response))

    save("export")
    save("key")
    acme.ask()
    page = browser.post("/admin/audit/event/verify/").text
    save("checkpoint")
    command, holding = (
        shlex.split(re.search(pattern, page)[1]) for pattern in (r"signalbox (audit[^<]+)", r"(--holding [^<]+)")
    )
    assert "Verified" in run_here(*command)
    with pytest.raises(CommandError, match=r"intact, but it was made at .* Export the log again"):
        run_here(*command, *holding)
    save("export")
    assert "Verified" in run_here(*command, *holding)


def test_who_approved_what_is_one_filter_and_one_export(acme):
    acme.rules({"then": "approve", "quorum": 2})
    both, denied, _ = (acme.ask(name=name) for name in ("Geprüft", "b", "c"))
    acme.decide("cho", both, comment="Geprüft")
    between = timezone.now()
    acme.decide("eve", both)
    acme.decide("cho", denied, "deny")
    run_worker()
    browser, api, cho = acme.browser("dee"), acme.api("dee"), acme.email("cho")

    def ids(**query):
        listed = [row["id"] for row in api.get(f"/api/v1/t/{acme.slug}/approvals/", query).json()["results"]]
        assert [str(row.pk) for row in browser.get("/admin/approvals/approval/", query).context_data["rows"]] == listed
        return listed

    assert ids(approver=cho.upper()) == [denied, both]
    assert ids(approver=cho, decided_since=between.isoformat()) == [denied]
    assert ids(approver=cho, decision="approved", decided_since=between.date()) == ids(q="prüft ben@") == [both]
    [row] = rows_of(browser.get("/admin/approvals/approval/csv/", {"approver": cho, "decision": "approved"}))
    expected = {"effect": "Roll Geprüft back to v41", "requester": acme.email("ben"), "comment": "Geprüft"}
    assert row.items() >= (expected | {"approver": cho, "outcome": "succeeded"}).items()
    assert [row["decision"] for row in rows_of(api.get(f"/api/v1/t/{acme.slug}/approvals/csv/"))] == [
        "",
        "denied",
        "approved",
        "approved",
    ]
    event = rows_of(browser.get("/admin/audit/event/csv/", {"actor": cho, "decision": "approved"}))[0]
    assert event.items() >= expected.items()
    assert "Geprüft" in event["data"]


def test_a_link_on_a_value_keeps_the_other_filters_and_a_date_needs_no_time(acme):
    acme.ask()
    browser, today = acme.browser("dee"), str(timezone.now().date())
    for path in ("audit/event", "gateway/operation", "approvals/approval"):
        page = browser.get(f"/admin/{path}/", {"since": today, "since_time": "", "tool": "rollback"}).text
        assert f"?since={today}&since_time=&tool=rollback&target=service%2Fcheckout" in unescape(page)
    late = browser.get("/admin/audit/event/", {"since": "2999-01-01", "since_time": "14:30"})
    assert ('value="14:30"' in late.text, late.context_data["rows"]) == (True, [])
    assert "Give a date" in browser.get("/admin/audit/event/", {"since_time": "14:30"}).text


def test_ordinary_text_is_not_marked_and_hidden_text_still_is(acme):
    ordinary = "OK \u2764\ufe0f \U0001f469\u200d\U0001f4bb 1\ufe0f\u20e3 "
    ordinary += "\U0001f3f3\ufe0f\u200d\U0001f308 確認\u3000済 \u0645\u06cc\u200c\u0631\u0648\u062f"
    ordinary += " \U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
    acme.decide("cho", asked := acme.ask(), comment=f"{ordinary}\r\nA second line")
    assert f"{ordinary}\nA second line" in acme.browser("dee").get(acme.page(asked)).text
    for hidden in (
        "a\u200db",
        "a\ufe0f",
        "\u2764\ufe0f\ufe0f",
        "\u2764\ufe01",
        "\U0001f3f4\U000e0068\U000e007f",
        "a\u202eb",
        "\u2764\u200d",
    ):
        assert "⟦U+" in visible(hidden), ascii(hidden)


def test_a_quorum_that_cannot_be_reached_is_announced_until_it_can(acme):
    acme.rules({"then": "approve", "approvers": "sre", "quorum": 2})
    asked, _ = acme.ask(), acme.ask(name="other")
    acme.decide("cho", asked)
    run_worker()
    mail.outbox.clear()
    acme.edit("member", acme.email("cho"), groups=[], roles=[])
    run_worker()
    assert sorted(letter.to[0] for letter in mail.outbox) == [acme.email("ana"), acme.email("ben")]
    assert "Too few approvers are left" in text(acme.host().status(asked))
    assert "Too few approvers are left" in acme.browser("cho").get(acme.page(asked)).text
    acme.edit("member", acme.email("fay"), groups=["sre"])
    run_worker()
    assert "It runs by itself" in text(acme.host().status(asked))


def test_a_question_form_keeps_its_answers_and_marks_the_wrong_one(acme, tmp_path):
    acme.expose({"name": "paint", "python": "toolbox.paint", "rules": [{"then": "allow"}]})
    asked = operation(acme.host().call("paint", log=str(tmp_path / "log"), operation_key="a"))["id"]
    schema = {"properties": {"note": {"type": "string"}, "litres": {"type": "integer", "maximum": 5}}}
    with acme.scope():
        question = {"method": "elicitation/create", "params": {"message": "How?", "requestedSchema": schema}}
        Operation.objects.filter(pk=asked).update(questions={"q": question})
    answer = acme.browser("ben").post(
        acme.page(asked), {"action": "answer", "answer-q-note": "Two coats", "answer-q-litres": 9}
    )
    assert (answer.status_code, "Two coats" in answer.text) == (409, True)
    assert re.findall(r'name="([^"]+)"[^>]*aria-invalid', answer.text) == ["answer-q-litres"]


def test_a_timeline_has_what_a_person_or_one_of_their_hosts_did(acme):
    first, second = acme.host(), acme.host()
    for _ in range(3):
        first.call("get_service", name="checkout")
    acme.decide("cho", acme.ask(second))
    acme.edit("member", acme.email("ben"), groups=["sre", "more"])
    browser = acme.browser("dee")

    def story(**query):
        return [
            (entry.event.action, entry.times)
            for entry in browser.get("/admin/timeline/", query).context_data["entries"]
        ]

    whole = [("member.updated", 1), ("approval.requested", 1), ("tool.called", 1), ("tool.called", 3)]
    assert story(person=acme.email("ben"))[:4] == whole
    assert story(client=acme.events("tool.called")[0].client)[0] == ("tool.called", 3)
    assert "Roll checkout back to v41" in browser.get("/admin/timeline/", {"person": acme.email("cho")}).text


def test_the_reach_report_agrees_with_what_hosts_are_given(acme):
    acme.put("tool", acme.document("tool", "rollback") | {"name": "draft"})
    acme.put("tool", acme.document("tool", "rollback") | {"name": "wipe", "rules": []})
    acme.put("toolset", {"name": "all", "groups": ["everyone"], "tools": ["wipe"]})
    rows = rows_of(acme.api("dee").get(f"/api/v1/t/{acme.slug}/audit/reach/"))
    people = ("ana", "ben", "cho", "dee", "eve", "fay")
    listed = {(acme.email(name), tool) for name in people for tool in acme.host(name).tools()}
    assert {(row["member"], row["tool"]) for row in rows} == {
        pair for pair in listed if pair[1] in ("rollback", "wipe", "draft")
    }
    assert rows[0]["rules"] == 'Rule 1, when args.name == "sandbox": no approval | Rule 2: an approver in the group sre'
    page = acme.browser("dee").get("/admin/reach/", {"member": "fay@"})
    assert [(write.tool.name, write.toolsets) for write in page.context_data["rows"]] == [("wipe", ["all"])]


def test_what_is_exposed_is_unused_until_a_host_asks_for_it(acme):
    def unused():
        return [item["name"] for item in acme.api("dee").get(f"/api/v1/t/{acme.slug}/audit/unused/").json()["results"]]

    assert unused() == ["rollback", "get_service", "runbook://checkout", "incident_review"]
    acme.plan({"name": "a"})
    acme.host().call("read_runbook", uri="runbook://checkout")
    assert unused() == ["get_service", "incident_review"]
    acme.host().call("get_service", name="a")
    assert "get_service" not in acme.browser("dee").get("/admin/unused/").text


def test_a_refused_review_of_broken_glass_is_recorded(acme):
    acme.rules({"then": "approve", "break_glass": "sre"})
    acme.break_glass("ben", asked := acme.ask())
    assert acme.browser("ben").post(acme.page(asked), {"action": "review"}).status_code == 409
    assert acme.events("operation.action_refused")[-1].data["attempt"] == "review"

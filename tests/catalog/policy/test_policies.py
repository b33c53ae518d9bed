from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from foundation.problems import Refused
from tests.support.host import operation, text
from tests.support.world import run_worker

ALLOW, DENY = {"then": "allow"}, {"then": "deny", "message": "Frozen."}


def policy(world, *rules, name="production", **match):
    world.put("policy", {"name": name, "match": match, "rules": list(rules)})


def rollback(world, name="checkout", host=None):
    return (host or world.host()).call("rollback", name=name, release="v41", operation_key=str(timezone.now()))


def test_an_owner_decides_by_default_and_only_its_approvers_are_told(acme, mailoutbox):
    acme.rules()
    acme.edit("connection", "deploys", owner="sre")
    asked = acme.ask()
    run_worker()
    assert sorted(message.to[0] for message in mailoutbox) == [acme.email("cho"), acme.email("eve")]
    assert acme.decide("fay", asked).status_code == 404
    acme.rules({"then": "approve", "approvers": "everyone"})
    assert acme.decide("fay", acme.ask()).status_code == 302


@pytest.mark.parametrize(
    ("match", "is_denied"),
    [
        ({}, True),
        ({"connections": ["deploys"], "kind": "write"}, True),
        ({"toolsets": ["oncall", "spare"]}, True),
        ({"tools": ["rollback"]}, True),
        ({"kind": "read"}, False),
        ({"connections": ["deploys"], "toolsets": ["spare"]}, False),
    ],
)
def test_a_tool_must_fit_every_key_of_a_match(acme, match, is_denied):
    acme.put("toolset", {"name": "spare"})
    policy(acme, DENY, **match)
    assert ("Rule 1 of the policy production denies this call. Frozen." in text(rollback(acme))) == is_denied


def test_a_policy_covers_a_tool_that_is_added_later_and_never_makes_a_read_wait(acme):
    policy(acme, {"then": "approve", "quorum": 2}, connections=["deploys"])
    acme.expose(
        {"name": "wipe", "connection": "deploys", "http": {"method": "POST", "path": "/wipe"}, "rules": [ALLOW]}
    )
    assert "if 2 approvers approve" in text(acme.host().call("wipe", operation_key="k"))
    assert not acme.host().call("get_service", name="a")["isError"]


def test_the_default_applies_only_if_nothing_matches(acme):
    acme.rules()
    policy(acme, {"when": 'args.name == "a"', "then": "allow"})
    assert [operation(rollback(acme, name))["status"] for name in "ab"] == ["succeeded", "pending_approval"]


def test_every_approve_must_be_met_and_the_page_says_why(acme, deploys):
    acme.edit("member", acme.email("fay"), groups=["security"])
    policy(acme, {"then": "approve", "approvers": "security", "expires": "10m"})
    policy(acme, ALLOW, name="lax")
    asked = acme.ask()
    assert acme.operation(asked).approval.expires_at < timezone.now() + timedelta(minutes=11)
    for name in ("cho", "eve"):
        acme.decide(name, asked)
    run_worker()
    page = acme.browser("fay").get(acme.page(asked)).text
    assert deploys.writes == []
    for words in ("0 of 1 in security", "Rule 1 of the policy production", "Overruled", "policy lax"):
        assert words in page
    acme.decide("fay", asked)
    run_worker()
    assert acme.status(asked) == "succeeded"


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ('tool.name == "rollback" && tool.method == "POST" && tool.connection == "deploys"', True),
        ('tool.kind == "read"', False),
        ('client.id.startsWith("token:")', True),
        ('now.getFullYear("Europe/Berlin") > 2020', True),
        ('object.release == "v42"', True),
        ("has(object.locked)", False),
        ('args.name == "an object"', False),
    ],
)
def test_conditions_see_the_tool_the_client_the_time_and_the_object(acme, when, holds):
    policy(acme, {"when": when, "then": "deny"}, kind="write")
    assert operation(rollback(acme))["status"] == ("denied" if holds else "pending_approval")


def test_a_rule_on_the_object_is_applied_again_to_the_object_as_it_is_before_sending(acme, deploys):
    state = {"version": 7, "frozen": False}
    deploys.on_read = lambda request: (200, state)
    acme.rules({"when": "object.frozen", "then": "deny"}, {"then": "approve"})
    fine, frozen = acme.ask(), acme.ask(release="v40")
    acme.decide("cho", fine)
    run_worker()
    acme.decide("cho", frozen)
    state["frozen"] = True
    run_worker()
    assert (acme.status(fine), acme.status(frozen), len(deploys.writes)) == ("succeeded", "stale", 1)


@pytest.mark.parametrize(("later", "status"), [("deny", "stale"), ("allow", "succeeded")])
def test_the_clock_voids_a_request_only_if_it_brings_in_a_stricter_rule(acme, monkeypatch, later, status):
    soon = datetime.now(UTC) + timedelta(minutes=10)
    acme.rules({"when": f'now > timestamp("{soon.isoformat()}")', "then": later}, {"then": "approve"})
    asked = acme.ask()
    acme.decide("cho", asked)
    monkeypatch.setattr(timezone, "now", lambda: datetime.now(UTC) + timedelta(minutes=11))
    run_worker()
    assert acme.status(asked) == status


def test_only_an_edit_that_matters_voids_a_request(acme):
    policy(acme, {"then": "approve"}, kind="write")
    asked = acme.ask()
    for tool in ("rollback", "get_service", "rollback"):
        acme.edit("tool", tool, title=f"{timezone.now()}", description="Reworded.")
    acme.edit("policy", "production", description="Reworded.")
    policy(acme, ALLOW, name="overruled")
    policy(acme, {"when": 'args.name == "other"', "then": "deny"}, {"then": "approve"}, kind="write")
    schema = acme.document("tool", "rollback")["input_schema"]
    schema["properties"]["name"]["description"] = "Reworded."
    acme.edit("tool", "rollback", input_schema=schema)
    run_worker()
    assert acme.status(asked) == "pending_approval"
    policy(acme, {"then": "approve", "quorum": 2}, kind="write")
    run_worker()
    assert "It would now need 2 approvers" in acme.operation(asked).detail


@pytest.mark.parametrize(
    ("kind", "changes", "problem"),
    [
        ("policy", {"match": {"connections": ["deploy"]}}, "no connection 'deploy'"),
        ("policy", {"match": {"toolsets": ["x"]}}, "no toolset 'x'"),
        ("policy", {"match": {"tools": ["x"]}}, "no tool 'x'"),
        ("policy", {"match": {"tools": []}}, "at least 1"),
        ("policy", {"match": {"kind": "read"}, "rules": [{"then": "approve"}]}, "only a write can wait"),
        ("policy", {"rules": [{"when": "args.nme == 'a'", "then": "deny"}]}, "argument 'nme'"),
        ("policy", {"rules": [{"when": "now.getHours('Berlin') > 1", "then": "deny"}]}, "not a time zone"),
        ("policy", {"rules": [{"when": "client.name == 'a'", "then": "deny"}]}, "client"),
        ("tool", {"rules": [{"then": "approve", "approvers": "sree"}]}, "no group 'sree'"),
        ("tool", {"rules": [{"then": "approve", "break_glass": "x"}]}, "no group 'x'"),
        ("tool", {"rules": [{"then": "approve", "escalate": {"after": "1m", "to": "x"}}]}, "no group 'x'"),
        ("tool", {"rules": [{"then": "approve", "escalate": {"after": "2h", "to": "sre"}}]}, "before it escalates"),
        ("tool", {"version": None, "rules": [{"when": "object.a", "then": "deny"}]}, "has `version`"),
        ("tool", {"preview": {"tool": "rollback"}}, "must come from a read"),
        ("tool", {"preview": {"tool": "get_service"}}, "needs name"),
        ("connection", {"owner": "sree"}, "no group 'sree'"),
        ("webhook", {"groups": ["sree"]}, "no group 'sree'"),
        ("webhook", {"events": ["aproval"]}, "use approval"),
    ],
)
def test_a_broken_reference_is_refused(acme, kind, changes, problem):
    policy(acme, DENY)
    acme.put("webhook", {"name": "chat", "format": "slack"})
    key = {"policy": "production", "tool": "rollback", "connection": "deploys", "webhook": "chat"}[kind]
    with pytest.raises(Refused, match=problem):
        acme.edit(kind, key, **changes)


def test_what_a_policy_names_cannot_be_deleted_and_a_bundle_brings_it_all_back(acme):
    acme.put("group", {"name": "leads"})
    policy(
        acme, {"then": "approve", "escalate": {"after": "5m", "to": "leads"}}, tools=["rollback"], toolsets=["oncall"]
    )
    for kind, key in (("tool", "rollback"), ("toolset", "oncall"), ("group", "leads")):
        with pytest.raises(Refused, match="production"):
            acme.remove(kind, key)
    with acme.scope():
        exported = bundles.export(by=OPERATOR)
    assert "deleted policy production" in map(str, bundles.apply(acme.bundle, by=OPERATOR, prune=True))
    bundles.apply(exported, by=OPERATOR)
    assert bundles.apply(exported, by=OPERATOR, prune=True) == []
    assert acme.document("policy", "production")["match"] == {"toolsets": ["oncall"], "tools": ["rollback"]}

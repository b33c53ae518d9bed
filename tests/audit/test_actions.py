import re

from audit.actions import Action, label_of
from tests.support.processes import ROOT


def test_the_docs_list_exactly_the_registered_actions():
    section = (ROOT / "docs/audit.md").read_text().partition("## Events")[2]
    rows = re.findall(r"^\| (`[a-z_]+\.[a-z_]+`.*?) \|", section, re.MULTILINE)
    assert set(re.findall(r"`(.+?)`", " ".join(rows))) == set(Action)


def test_every_stored_action_is_shown_by_its_label(acme):
    acme.decide("cho", acme.ask())
    assert [event.action for event in acme.events() if event.label == event.action] == []
    event = acme.events("member.created")[0]
    assert "Member created" in acme.browser("dee").get(f"/admin/audit/event/{event.pk}/change/").text
    assert label_of("from.a_later_version") == "from.a_later_version"

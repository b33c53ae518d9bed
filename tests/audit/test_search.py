import random

import pytest
from django.utils import timezone

from audit import log, search
from audit.actions import Action
from audit.models import SearchBlock
from gateway.jobs import retention
from tests.support.downloads import content_of


@pytest.fixture
def logged(acme, monkeypatch):
    monkeypatch.setattr(search, "BLOCK", 40)
    monkeypatch.setattr(search, "_EVENTS_AT_A_TIME", 20)
    seeded = random.Random(1)
    entries = [
        log.Entry(
            Action.TOOL_CALLED,
            f"m{seeded.randrange(3)}@example.com",
            target=f"Straße/{seeded.randrange(100)}",
            data={"arguments": {"ticket": f"OPS-{number} 100%_done", "n": number * 1001}},
        )
        for number in range(300)
    ]
    with acme.scope():
        log.record(*entries)
    return acme.events("tool.called")


def found(world, **query):
    """By polling the API, and from the console's export, which pages the other way."""
    url, polled = f"/api/v1/t/{world.slug}/audit/", []
    page = (api := world.api("dee")).get(url, query | {"limit": 70}).json()
    while polled.extend(event["seq"] for event in page["results"] if event["action"] == "tool.called") or page["next"]:
        page = api.get(page["next"]).json()
    lines = content_of(world.browser("dee").get("/admin/audit/event/csv/", query)).decode().splitlines()[1:]
    assert [int(line.split(",")[0]) for line in lines if ",tool.called," in line][::-1] == polled
    return polled


@pytest.mark.parametrize("listed_blocks", [0, 3, 100])
def test_part_of_a_value_is_found_whether_or_not_the_worker_has_listed_it(acme, logged, listed_blocks):
    with acme.scope():
        for _ in range(listed_blocks):
            search.list_some()
    expected = {
        "STRASSE/7": lambda event: "/7" in event.target,
        "ps-29": lambda event: "PS-29" in event.data["arguments"]["ticket"],
        "m1@ ße/5": lambda event: event.actor.startswith("m1") and "/5" in event.target,
        "%_d": lambda event: True,
        "1%0": lambda event: False,
        "123123": lambda event: event.data["arguments"]["n"] == 123123,
    }
    for query, holds in expected.items():
        assert found(acme, q=query) == [event.seq for event in logged if holds(event)], query
    narrowed = found(acme, q="ße/5", actor="m1@example.com", since="2020-01-01", until="2999-01-01")
    assert narrowed == found(acme, q="m1@ ße/5") != []
    assert found(acme, q="ße/5", since="2999-01-01") == []


def test_the_console_pages_through_a_search_and_keeps_to_its_tenant(acme, other, logged):
    browser, query, seen = acme.browser("dee"), {"q": "ops-"}, []
    while ((page := browser.get("/admin/audit/event/", query).context_data) and seen.extend(page["rows"])) or page[
        "older"
    ]:
        query["after"] = page["older"]
    assert seen == logged[::-1]
    while search.list_everywhere():
        pass
    assert found(other, q="ops-") == []


def test_a_purge_takes_its_words_out_of_the_index(acme, logged):
    with acme.scope():
        while search.list_some():
            pass
        retention.purge(timezone.now(), by="tests")
        while search.list_some():
            pass
        words = " ".join(f"{block.words} {block.common}" for block in SearchBlock.objects.all())
    assert ("m1@example.com" in words, "ops-" in words, "strasse" in words) == (True, False, False)


@pytest.mark.parametrize("common", [1, 3, 1000])
def test_a_search_finds_the_same_whichever_words_are_common_and_however_few_blocks_fit(
    acme, logged, monkeypatch, common
):
    monkeypatch.setattr(search, "_COMMON", common)
    monkeypatch.setattr(search, "_MOST_SEARCHED", 1000)
    with acme.scope():
        while search.list_some():
            pass
    for query, holds in {
        "m1@ m2@": lambda event: False,
        "m1@ ße/5": lambda event: event.actor.startswith("m1") and "/5" in event.target,
        "11 ops": lambda event: "11" in f"{event.target} {event.data['arguments']}",
        "aab": lambda event: False,
    }.items():
        assert found(acme, q=query) == [event.seq for event in logged if holds(event)], query

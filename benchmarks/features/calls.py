"""What hosts ask for over HTTP."""

import json
import re
from collections.abc import Callable
from functools import cache, partial

from benchmarks import load
from benchmarks.features.tenants import LARGE, SMALL, Size
from benchmarks.features.timing import Host, median_ms, report, require

Feature = Callable[[Host, Size], None]


def rows_from(tool: str) -> Feature:
    def call(host: Host, size: Size) -> None:
        result = host.call(tool, count=size.rows)
        require(len(result["structuredContent"]["rows"]) == size.rows, result)

    return call


def write(host: Host, size: Size) -> None:
    result = host.call("write", count=1, note="A note. " * (size.longest_text // 8), operation_key=load.new_name())
    require(result["structuredContent"] == {"length": size.longest_text}, result)


def list_of(method: str, field: str, counted: str) -> Feature:
    def list_all(host: Host, size: Size) -> None:
        count = len(host.listed(method, field))
        # Signalbox adds a few tools of its own.
        require(0 <= count - getattr(size, counted) <= 5 * (counted == "tools"), count)

    return list_all


def search_tools(host: Host, size: Size) -> None:
    found = host.call("search_tools", query="restart the payment queue")["structuredContent"]
    require(len(found["tools"]) == 10 and found["matches"] > size.tools / 2, found)


def search_runbooks(host: Host, size: Size) -> None:
    found = host.call("search_runbooks", query="longest disk latency")["structuredContent"]
    require(found["runbooks"][0]["uri"] == "runbook://longest", found)


def read_of(uri: str) -> Feature:
    def read(host: Host, size: Size) -> None:
        result = host.request("resources/read", uri=uri)
        require(len(result["contents"][0]["text"]) >= size.longest_runbook, result)

    return read


def read_runbook(host: Host, size: Size) -> None:
    result = host.call("read_runbook", uri="runbook://longest")
    require(len(result["content"][0]["text"]) == min(size.longest_runbook, 39_000), result)


def get_prompt(host: Host, size: Size) -> None:
    text = host.request("prompts/get", name="longest", arguments={"id": "inc-1"})["messages"][0]["content"]["text"]
    require(text.startswith("Review inc-1.") and len(text) > size.longest_text, text)


def complete(host: Host, size: Size) -> None:
    asked = {"ref": {"type": "ref/prompt", "name": "longest"}, "argument": {"name": "id", "value": "inc"}}
    require((found := host.request("completion/complete", **asked))["completion"]["total"] == size.suggestions, found)


def cut_read(host: Host, size: Size) -> tuple[str, int]:
    """The result's id and its length."""
    note = host.call("tool_0", count=size.rows_when_cut)["content"][-1]["text"]
    require(found := re.search(r'has ([\d,]+) characters.* id "(.+?)"', note), note)
    assert found
    return found[2], int(found[1].replace(",", ""))


_cut_once = cache(cut_read)


def read_result(host: Host, size: Size) -> None:
    key, length = _cut_once(host, size)
    text = host.call("read_result", id=key, offset=length - 10_000)["content"][0]["text"]
    require(len(text) == 10_000 and json.dumps(size.rows_when_cut - 1) in text, text)


_FEATURES: list[tuple[str, Callable[[Host, Size], object], str]] = [
    ("Python tool", rows_from("python"), "for 300 rows"),
    ("read over TLS", rows_from("tool_0"), "for 32 kB"),
    ("allowed write over TLS", write, "with 150 kB"),
    ("read that is cut", cut_read, "for 4 MB"),
    ("read_result", read_result, "for a part of 4 MB"),
    ("tools/list", list_of("tools/list", "tools", "tools"), "for 5,000"),
    ("search_tools", search_tools, "among 5,000"),
    ("resources/list", list_of("resources/list", "resources", "runbooks"), "for 2,000"),
    ("search_runbooks", search_runbooks, "among 2,000"),
    ("resources/read", read_of("runbook://longest"), "for 900 kB"),
    ("read_runbook", read_runbook, "for 900 kB"),
    ("skills/list", list_of("skills/list", "skills", "runbooks"), "for 2,000"),
    ("reading a skill", read_of("skill://longest/SKILL.md"), "for 900 kB"),
    ("prompts/list", list_of("prompts/list", "prompts", "prompts"), "for 1,000"),
    ("prompts/get", get_prompt, "for 150 kB"),
    ("completion", complete, "among 1,000"),
]


def measure(listing: dict[Size, Host], searching: dict[Size, Host]) -> None:
    for name, feature, large_is in _FEATURES:
        hosts = searching if feature is search_tools else listing
        small, large = (
            median_ms(partial(feature, hosts[size], size), partial(getattr, hosts[size], "seconds"))
            for size in (SMALL, LARGE)
        )
        report(name, small, large, large_is)

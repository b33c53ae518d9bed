"""Comparing what hosts were told, what the upstream services received, and what the audit log holds."""

import json
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from benchmarks import rig
from benchmarks.faults import notebook
from benchmarks.faults.hosts import HELD, OPEN, Hosts
from benchmarks.faults.system import TENANTS, System

Findings = dict[str, list[Any]]

# How often a write may have arrived, for each status. For any other, never.
_ARRIVALS = {"succeeded": (1,), "unknown": (0, 1)}


def _audited(system: System) -> defaultdict[str, set[tuple[str, str]]]:
    """For each action, the tenants with the names and operations that it was logged for. Each chain must verify."""
    site = system.site
    found: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    file, key = site.folder / "audit.jsonl", site.folder / "key.pem"
    key.write_text(site.run(rig.SIGNALBOX, "audit", "key"))
    for tenant in TENANTS:
        site.measured("audit", "export", "--tenant", tenant, output=file)
        site.run(rig.SIGNALBOX, "audit", "verify", file, "--key", key)
        with file.open() as lines:
            for event in (event for event in map(json.loads, lines) if "action" in event):
                about = event["target"].removeprefix("service/"), event["operation"]
                found[event["action"]] |= {(tenant, name) for name in about}
    return found


def _of_writes(hosts: Hosts, arrived: Counter[str], started: set[str]) -> Findings:
    writes = hosts.writes.items()
    return {
        "duplicate writes": [name for name, times in arrived.items() if times > 1],
        "outcomes that are untrue": [
            name for name, status in writes if arrived[name] not in _ARRIVALS.get(status, (0,))
        ],
        "writes with no outcome": [name for name, status in writes if status in OPEN],
        "writes sent without their record": sorted(arrived.keys() - started),
        "writes sent without approval": [n for n in arrived if n.startswith(HELD) and n not in hosts.approved],
    }


def _of_plans(hosts: Hosts, order: list[str]) -> Findings:
    place = {name: number for number, name in enumerate(order)}

    def is_in_turn(earlier: str, later: str) -> bool:
        has_succeeded = hosts.writes.get(earlier) == "succeeded"
        return later not in place or (has_succeeded and place.get(earlier, len(order)) < place[later])

    def is_true(status: str, steps: list[str | None]) -> bool:
        is_whole = (status == "succeeded") == (set(steps) == {"succeeded"})
        is_known = (status == "unknown") == ("unknown" in steps)
        return is_whole and is_known and (status in ("succeeded", "failed", "unknown") or "succeeded" not in steps)

    plans = hosts.plans.items()
    return {
        "steps sent out of turn": [b for _, plan in plans for a, b in pairwise(plan.steps) if not is_in_turn(a, b)],
        "plans with no outcome": [key for key, plan in plans if plan.status in OPEN],
        "plans that their steps contradict": [
            key for key, plan in plans if not is_true(plan.status, [*map(hosts.writes.get, plan.steps)])
        ],
    }


def _of_sessions(journal: list[notebook.Line]) -> Findings:
    callers, sessions = defaultdict(set), defaultdict(set)
    for line in journal:
        callers[line.session].add(line.caller)
        sessions[line.process, line.caller].add(line.session)
    return {
        "sessions shared between callers": [sorted(own) for own in callers.values() if len(own) > 1],
        "callers who lost a session while its server ran": [key for key, own in sessions.items() if len(own) > 1],
    }


def findings(system: System, hosts: Hosts) -> Findings:
    audited, journal = _audited(system), notebook.read(system.journal)
    order = json.loads(rig.get(system.upstream.port, "/writes")[1])
    arrived = Counter([*order, *(line.name for line in journal if line.tool == "jot")])
    tools = ("tool_0", "deploy", "submit_plan", "recall", "jot")
    return {
        **_of_writes(hosts, arrived, {name for _, name in audited["operation.started"]}),
        **_of_plans(hosts, order),
        **_of_sessions(journal),
        "answered calls with no audit event": sorted(hosts.answered - audited["tool.called"]),
        "replies that were wrong, crossed tenants or were a 500": hosts.wrong,
        "tools that never succeeded": [tool for tool in tools if not hosts.successes[tool]],
    }

"""Requests, plans, approvers' pages and reviewed edits, in a tenant with 300 members, 20 policies and 1,000 tools."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from benchmarks import load, rig
from benchmarks.company import Company, api_token

ROUNDS, TOOLS = 3, 1000


def _company() -> str:
    approvers = [{"email": f"a{n}@big.example", "roles": ["approver"], "groups": [f"team{n % 12}"]} for n in range(36)]
    admins = [
        {"email": f"{name}@big.example", "roles": ["admin", "approver"], "groups": ["team0"]}
        for name in ("admin", "second")
    ]
    denials = [[{"when": f'has(args.name) && args.name == "frozen-{n}"', "then": "deny"}] for n in range(19)]
    held = [{"when": 'args.name.startsWith("held")', "then": "approve", "approvers": "team0"}]
    policies = [
        {"name": f"p{n}", "match": {"kind": "write"}, "rules": rules} for n, rules in enumerate([*denials, held])
    ]
    return json.dumps({"format": 1, "tenant": {"slug": "big"}, "members": [*approvers, *admins], "policies": policies})


def _median_ms(work: Callable[[], object]) -> str:
    def once() -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1000

    return f"{statistics.median(once() for _ in range(ROUNDS)):,.0f} ms"


def plan(company: Company) -> str:
    steps = [{"tool": "deploy", "arguments": {"name": f"held-{load.new_name()}"}} for _ in range(100)]
    return company.call(
        "submit_plan", "pending_approval", summary="A hundred.", steps=steps, operation_key=load.new_name()
    )


def approve_and_wait(company: Company, key: str) -> None:
    company.approve(key)
    company.call("operation_status", "succeeded", id=key, wait_seconds=45)


def measure() -> None:
    with rig.new_site("postgres") as site, rig.module("upstream") as upstream:
        seeded = site.seed(upstream, "big", tools=TOOLS, members=262, events=3000)
        (site.folder / "company.json").write_text(_company())
        site.run(rig.SIGNALBOX, "apply", site.folder / "company.json")
        with site.serve() as server:
            company, numbers = Company(server, "big", seeded, api_token(site, "big")), count()
            waiting, plans = [company.ask() for _ in range(100)], [plan(company) for _ in range(ROUNDS)]

            def policy(then: str) -> dict[str, Any]:
                return {
                    "name": f"new{next(numbers)}",
                    "rules": [{"when": f'tool.name == "t{next(numbers)}"', "then": then}],
                }

            bundle = {"format": 1, "tenant": {"slug": "big"}}
            rows: dict[str, Callable[[], object]] = {
                "a write that waits": company.ask,
                "its page": lambda: company.page(f"/t/big/operations/{waiting[0]}"),
                "the inbox, with 100 requests": lambda: company.page("/admin/inbox/"),
                "submitting a plan of 100": partial(plan, company),
                "the plan's page": lambda: company.page(f"/t/big/operations/{plans[0]}"),
                "approving and running it": lambda: approve_and_wait(company, plans.pop()),
                "a dry run with its replay": lambda: company.edit(
                    "bundle/?dry_run=true", bundle | {"policies": [policy("deny")]}, 200, "POST"
                ),
                "a policy that waits for review": lambda: company.edit("policies/", policy("allow"), 202, "POST"),
                "a member's edit": lambda: company.edit(
                    "members/m1@big.example/", {"groups": ["sre", f"g{next(numbers)}"]}, 200
                ),
            }
            for name, work in rows.items():
                rig.report(name.capitalize(), _median_ms(work))


if __name__ == "__main__":
    measure()

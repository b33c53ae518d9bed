"""Requests, plans, approvers' pages and reviewed edits, in a tenant with 300 members, 20 policies and many tools."""

import json
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import httpx2
import uvloop

from benchmarks import load, rig

ROUNDS = 5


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


class Company:
    def __init__(self, site: rig.Site, server: rig.Service, seeded: dict[str, Any]) -> None:
        self.caller = load.Caller(server.port, "big", seeded["tokens"]["big"][0])
        token = site.run(rig.SIGNALBOX, "token", "--tenant", "big", "--user", "admin@big.example", "--api").strip()
        origin, client = f"http://127.0.0.1:{server.port}", partial(httpx2.Client, trust_env=False, timeout=60)
        self.browser = client(base_url=origin, cookies=dict([seeded["cookie"].split("=")]))
        self.api = client(base_url=f"{origin}/api/v1/t/big/", headers={"Authorization": f"Bearer {token}"})

    def call(self, tool: str, status: str, **arguments: Any) -> str:
        async def one() -> Any:
            return await (await self.caller.connect()).result("tools/call", {"name": tool, "arguments": arguments})

        operation = uvloop.run(one())["_meta"]["signalbox/operation"]
        if operation["status"] != status:
            raise load.WrongReply(f"{tool} is {operation['status']}")
        return str(operation["id"])

    def ask(self) -> str:
        return self.call("deploy", "pending_approval", name=f"held-{load.new_name()}", operation_key=load.new_name())

    def plan(self) -> str:
        steps = [{"tool": "deploy", "arguments": {"name": f"held-{load.new_name()}"}} for _ in range(100)]
        return self.call(
            "submit_plan", "pending_approval", summary="A hundred.", steps=steps, operation_key=load.new_name()
        )

    def page(self, path: str) -> str:
        return self.browser.get(path).raise_for_status().text

    def approve_and_wait(self, key: str) -> None:
        path = f"/t/big/operations/{key}"
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', self.page(path)))
        self.browser.post(path, data=form | {"decision": "approve"})
        self.call("operation_status", "succeeded", id=key, wait_seconds=45)

    def edit(self, path: str, body: object, status: int, method: str = "PATCH") -> None:
        if (response := self.api.request(method, path, json=body)).status_code != status:
            raise load.WrongReply(f"{path}: {response.status_code} {response.text[:300]}")


def measure(engine: str, tools: int) -> None:
    with rig.new_site(engine) as site, rig.module("upstream") as upstream:
        seeded = site.seed(upstream, "big", tools=tools, members=262, events=3000)
        (site.folder / "company.json").write_text(_company())
        site.run(rig.SIGNALBOX, "apply", site.folder / "company.json")
        with site.serve() as server:
            company, numbers = Company(site, server, seeded), count()
            waiting, plans = [company.ask() for _ in range(100)], [company.plan() for _ in range(ROUNDS)]

            def policy(then: str) -> dict[str, Any]:
                return {
                    "name": f"new{next(numbers)}",
                    "rules": [{"when": f'tool.name == "t{next(numbers)}"', "then": then}],
                }

            bundle = {"format": 1, "tenant": {"slug": "big"}}
            for name, work in {
                "a write that waits": company.ask,
                "its page": lambda: company.page(f"/t/big/operations/{waiting[0]}"),
                "the inbox, with 100 requests": lambda: company.page("/admin/inbox/"),
                "submitting a plan of 100": company.plan,
                "the plan's page": lambda: company.page(f"/t/big/operations/{plans[0]}"),
                "approving and running it": lambda: company.approve_and_wait(plans.pop()),
                "a dry run with its replay": lambda: company.edit(
                    "bundle/?dry_run=true", bundle | {"policies": [policy("deny")]}, 200, "POST"
                ),
                "a policy that waits for review": lambda: company.edit("policies/", policy("allow"), 202, "POST"),
                "a member's edit": lambda: company.edit(
                    "members/m1@big.example/", {"groups": ["sre", f"g{next(numbers)}"]}, 200
                ),
            }.items():
                rig.report(f"{site.engine}, {tools:,} tools: {name}", _median_ms(work))


if __name__ == "__main__":
    for engine_name in rig.engines():
        for size in (50, 5000):
            measure(engine_name, size)

"""What hosts and approvers do, and all that they were told."""

import asyncio
import json
import random
import re
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import aiohttp

from benchmarks import load
from benchmarks.faults.system import MEMBERS, TENANTS

OPEN = ("pending_approval", "running", "planned")
HELD = "held-"
_BROKEN = (OSError, asyncio.IncompleteReadError, aiohttp.ClientError)
_STEPS = 3


class Plan(NamedTuple):
    status: str
    steps: list[str]


@dataclass
class Hosts:
    port: int
    seeded: dict[str, Any]
    # The tenant, and the name that the call was about or the id of its plan.
    answered: set[tuple[str, str]] = field(default_factory=set)
    # The last status of each write and of each step of a plan, by its name.
    writes: dict[str, str] = field(default_factory=dict)
    plans: dict[str, Plan] = field(default_factory=dict)
    # The names of the writes for which an approver pressed the button.
    approved: set[str] = field(default_factory=set)
    replies: Counter[object] = field(default_factory=Counter)
    # The calls that succeeded, by tool.
    successes: Counter[str] = field(default_factory=Counter)
    wrong: list[str] = field(default_factory=list)

    async def call(self, tenant: str, member: int, tool: str, arguments: dict[str, Any], owner: str = "") -> Any:
        """The result, or None where the retry contract says to try again. `owner` is the tenant of a foreign token."""
        caller = load.Caller(self.port, tenant, self.seeded[owner or tenant]["tokens"][owner or tenant][member])
        arguments = arguments | ({"caller": f"{tenant}/{member}"} if tool in ("recall", "jot") else {})
        try:
            status, _, body = await (await caller.connect()).post("tools/call", {"name": tool, "arguments": arguments})
            caller.writer.close()
        except _BROKEN:
            status, body = 0, b""
        self.replies[status or "cut off"] += 1
        if status not in ((0, 401, 502, 503) if owner else (0, 200, 502, 503)):
            self.wrong.append(f"HTTP {status}: {body[:200]!r}")
        if status != 200:
            return await asyncio.sleep(0.2)
        if (result := json.loads(body).get("result")) is None:
            return None if b"its database" in body else self.wrong.append(repr(body[:200]))
        self.successes[tool] += not result["isError"]
        if name := arguments.get("name"):
            self.answered.add((tenant, name))
            if not result["isError"]:
                load.require_echo(result, tenant, name)
        return result

    async def read(self, tenant: str, tool: str = "tool_0") -> None:
        await self.call(tenant, random.randrange(MEMBERS), tool, {"name": load.new_name()})

    async def trespass(self, tenant: str) -> None:
        await self.call(tenant, 0, "tool_0", {"name": load.new_name()}, owner=TENANTS[tenant == TENANTS[0]])
        await asyncio.sleep(0.03)

    async def write(self, tenant: str, prefix: str = "", tool: str = "deploy") -> None:
        name = prefix + load.new_name()
        operation = await self._see_through(tenant, tool, {"name": name, "operation_key": name}, [name])
        self.writes[name] = operation["status"]

    async def plan(self, tenant: str, prefix: str = "") -> None:
        key = prefix + load.new_name()
        names = [f"{key}-step-{number}" for number in range(_STEPS)]
        steps = [{"tool": "deploy", "arguments": {"name": name}} for name in names]
        plan = await self._see_through(
            tenant, "submit_plan", {"operation_key": key, "summary": key, "steps": steps}, names
        )
        self.plans[key] = Plan(plan["status"], names)
        if "id" in plan:
            self.answered.add((tenant, plan["id"]))
            self.writes |= {name: step["status"] for name, step in zip(names, plan["steps"], strict=True)}

    async def _see_through(self, tenant: str, tool: str, arguments: dict[str, Any], names: list[str]) -> Any:
        """One action, repeated under its key until it has an outcome."""
        operation, member, deadline = {"status": "running"}, random.randrange(MEMBERS), time.monotonic() + 90
        while operation["status"] in OPEN and time.monotonic() < deadline:
            if not (result := await self.call(tenant, member, tool, arguments)):
                continue
            if "signalbox/operation" not in result.get("_meta", {}):
                # A write is refused, and keeps its key, if the caller has yet to hear that their session has ended.
                if tool != "jot" or "session" not in result["content"][0]["text"]:
                    self.wrong.append(repr(result)[:300])
                continue
            operation = result["_meta"]["signalbox/operation"]
            if operation["status"] == "pending_approval":
                await self._approve(tenant, operation["approval_url"], names)
        return operation

    async def _approve(self, tenant: str, url: str, names: list[str]) -> None:
        headers = {"Cookie": f"{self.seeded[tenant]['cookie']}; csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
        with suppress(*_BROKEN):
            async with aiohttp.ClientSession(headers=headers, cookie_jar=aiohttp.DummyCookieJar()) as browser:
                pages = [await browser.get(url)]
                if digest := re.search(r'name="digest" value="(\w+)"', await pages[0].text()):
                    self.approved.update(names)
                    form = {"decision": "approve", "digest": digest[1]}
                    pages.append(await browser.post(url, data=form, allow_redirects=False))
                self.wrong += [f"HTTP 500 for {page.method} {url}" for page in pages if page.status == 500]
        await asyncio.sleep(0.3)

    async def run(self, faults: Awaitable[None]) -> None:
        """Keep calling for as long as `faults` runs."""

        async def repeat(work: Any, tenant: str) -> None:
            while not inflicting.done():
                await work(tenant)

        mix = (
            *[self.read] * 12,
            *[self.write] * 3,
            partial(self.write, prefix=HELD),
            self.plan,
            partial(self.plan, prefix=HELD),
            *[partial(self.read, tool="recall")] * 2,
            partial(self.write, tool="jot"),
            partial(self.write, prefix=HELD, tool="jot"),
            self.trespass,
        )
        inflicting = asyncio.ensure_future(faults)
        await asyncio.gather(inflicting, *(repeat(work, tenant) for work in mix for tenant in TENANTS))

"""Two instances and two workers behind nginx, under mixed load, while each part of the system fails in turn."""

import asyncio
import json
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from benchmarks import load, rig
from benchmarks.rig import Service, Site, report

TENANTS = ("north", "south")
OPEN = ("pending_approval", "running")
BROKEN = (OSError, asyncio.IncompleteReadError, aiohttp.ClientError)
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr error;
events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    upstream signalbox { SERVERS keepalive 64; }
    server { listen 127.0.0.1:PORT; include PROXY; }
}
"""


@dataclass
class Hosts:
    """What hosts and approvers do, and all that they were told."""

    port: int
    seeded: dict[str, Any]
    until: float = float("inf")
    answered: set[tuple[str, str]] = field(default_factory=set)
    writes: dict[str, str] = field(default_factory=dict)
    replies: Counter[object] = field(default_factory=Counter)
    wrong: list[str] = field(default_factory=list)

    async def call(self, tenant: str, tool: str, *, as_member_of: str = "", **arguments: str) -> Any:
        """The result, or None where the retry contract says to try again."""
        owner = as_member_of or tenant
        caller = load.Caller(self.port, tenant, self.seeded[owner]["tokens"][owner][0])
        try:
            status, _, body = await (await caller.connect()).post("tools/call", {"name": tool, "arguments": arguments})
            caller.writer.close()
        except BROKEN:
            status, body = 0, b""
        self.replies[status or "cut off"] += 1
        if status not in ((0, 401, 502, 503) if as_member_of else (0, 200, 502, 503)):
            self.wrong.append(f"HTTP {status}: {body[:200]!r}")
        if status != 200:
            return await asyncio.sleep(0.2)
        if (result := json.loads(body).get("result")) is None:
            return None if b"cannot reach its database" in body else self.wrong.append(repr(body[:200]))
        self.answered.add((tenant, arguments["name"]))
        if not result["isError"]:
            load.require_echo(result, tenant, arguments["name"])
        return result

    async def read(self, tenant: str) -> None:
        await self.call(tenant, "tool_0", name=load.new_name())

    async def trespass(self, tenant: str) -> None:
        await self.call(tenant, "tool_0", as_member_of=TENANTS[tenant == TENANTS[0]], name=load.new_name())

    async def write(self, tenant: str, prefix: str = "") -> None:
        """One action, repeated under its key until it has an outcome."""
        name, deadline = prefix + load.new_name(), time.monotonic() + 90
        self.writes[name] = "running"
        while self.writes[name] in OPEN and time.monotonic() < deadline:
            if result := await self.call(tenant, "deploy", name=name, operation_key=name):
                operation = result["_meta"]["signalbox/operation"]
                self.writes[name] = operation["status"]
                if operation["status"] == "pending_approval":
                    await self.approve(tenant, operation["approval_url"])

    async def held_write(self, tenant: str) -> None:
        await self.write(tenant, "held-")

    async def approve(self, tenant: str, url: str) -> None:
        headers = {"Cookie": f"{self.seeded[tenant]['cookie']}; csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
        with suppress(*BROKEN):
            async with aiohttp.ClientSession(headers=headers, cookie_jar=aiohttp.DummyCookieJar()) as browser:
                if digest := re.search(r'name="digest" value="(\w+)"', await (await browser.get(url)).text()):
                    await browser.post(url, data={"decision": "approve", "digest": digest[1]}, allow_redirects=False)
        await asyncio.sleep(0.3)

    async def run(self, faults: Callable[[], None]) -> None:
        async def repeat(work: Any, tenant: str) -> None:
            while time.monotonic() < self.until:
                await work(tenant)
                await asyncio.sleep(0.03)

        mix = (*[self.read] * 3, *[self.write] * 3, self.held_write, self.trespass)
        self.until = time.monotonic() + 300
        running = asyncio.gather(*(repeat(work, tenant) for work in mix for tenant in TENANTS))
        try:
            await asyncio.to_thread(faults)
        finally:
            self.until = 0
        await running


def inflict(site: Site, webs: list[Service], workers: list[Service], upstream: Service, hosts: Hosts) -> None:
    """Only what was killed is started again, as a supervisor would. The rest must recover by itself."""
    assert site.postgres is not None

    def step(name: str) -> None:
        time.sleep(3)
        print(name, file=sys.stderr, flush=True)

    for web, worker in zip(webs, workers, strict=True):
        step("SIGKILL to an instance and a worker")
        for service in (web, worker):
            service.process.kill()
            service.process.wait()
            service.start()
        web.ready()
    step("The upstream hangs")
    rig.get(upstream.port, "/hang")
    step("The upstream answers again")
    rig.get(upstream.port, "/resume")
    for web in webs:
        step("SIGTERM to an instance")
        web.process.terminate()
        if code := web.process.wait(60):
            hosts.wrong.append(f"It exited with {code}.")
        web.start()
        web.ready()
    step("PostgreSQL crashes")
    site.postgres.crash()
    hosts.wrong += [
        f"{web.port} is ready without its database." for web in webs if rig.get(web.port, "/readyz")[0] != 503
    ]
    step("PostgreSQL starts")
    site.postgres.start()
    step("Calm")
    time.sleep(3)


def audited_calls(site: Site, tenant: str) -> set[tuple[str, str]]:
    """Exits unless the tenant's chain verifies."""
    file, key = site.folder / "audit.jsonl", site.folder / "key.pem"
    key.write_text(site.run(rig.SIGNALBOX, "audit", "key"))
    file.write_text(site.run(rig.SIGNALBOX, "audit", "export", "--tenant", tenant))
    site.run(rig.SIGNALBOX, "audit", "verify", file, "--key", key)
    events = map(json.loads, file.read_text().splitlines())
    return {(tenant, e["target"].removeprefix("service/")) for e in events if e.get("action") == "tool.called"}


def evaluate(site: Site, hosts: Hosts, arrived: Counter[str]) -> list[str]:
    expected = {"succeeded": (1,), "unknown": (0, 1)}
    audited = set().union(*(audited_calls(site, tenant) for tenant in TENANTS))
    findings: dict[str, list[Any]] = {
        "duplicate writes": [name for name, times in arrived.items() if times > 1],
        "outcomes that are untrue": [
            n for n, status in hosts.writes.items() if arrived[n] not in expected.get(status, (0,))
        ],
        "writes with no outcome": [name for name, status in hosts.writes.items() if status in OPEN],
        "answered calls with no audit event": sorted(hosts.answered - audited),
        "replies that were wrong, crossed tenants or were a 500": hosts.wrong,
    }
    report("Replies", str(dict(hosts.replies)))
    report("Writes", str(dict(Counter(hosts.writes.values()))))
    for name, found in findings.items():
        report(name.capitalize(), f"{len(found)} {found[:3] or ''}")
    return [name for name, found in findings.items() if found] + ["no 503 was seen"] * (not hosts.replies[503])


def main(stack: ExitStack) -> None:
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin") or sys.exit("This needs nginx.")
    site, upstream = stack.enter_context(rig.new_site("postgres")), stack.enter_context(rig.module("upstream"))
    seeded, port = {slug: site.seed(upstream, slug, tools=3, members=1, timeout=2) for slug in TENANTS}, rig.free_port()
    site.variables |= {"SIGNALBOX_URL": f"http://127.0.0.1:{port}", "SIGNALBOX_PROXIES": "1"}
    webs = [stack.enter_context(site.serve(server, "--no-worker")) for server in ("daphne", "uvicorn")]
    workers = [stack.enter_context(Service([rig.SIGNALBOX, "worker"], variables=site.variables)) for _ in webs]
    servers = " ".join(f"server 127.0.0.1:{web.port} fail_timeout=2s;" for web in webs)
    text = NGINX.replace("SERVERS", servers).replace("PORT", str(port))
    (site.folder / "nginx.conf").write_text(text.replace("PROXY", str(rig.ROOT / "deploy/nginx/proxy.conf")))
    stack.enter_context(Service([nginx, "-e", "stderr", "-p", site.folder, "-c", site.folder / "nginx.conf"], port))

    hosts = Hosts(port, seeded)
    asyncio.run(hosts.run(lambda: inflict(site, webs, workers, upstream, hosts)))
    afterwards = Hosts(port, seeded)
    for tenant in TENANTS * 2:
        asyncio.run(afterwards.held_write(tenant))
    is_back = set(afterwards.writes.values()) == {"succeeded"} and set(afterwards.replies) == {200}
    report("Service came back unaided", str(is_back))
    failures = evaluate(site, hosts, Counter(json.loads(rig.get(upstream.port, "/writes")[1])))
    if failures or not is_back:
        logs = "".join(service.output[-3000:] for service in (*webs, *workers))
        sys.exit(f"{logs}\nFailed: {', '.join(failures) or 'service did not come back'}.")
    print("Every chain verifies, and nothing was lost or done twice.")


if __name__ == "__main__":
    with ExitStack() as running:
        main(running)

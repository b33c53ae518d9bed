"""How soon an approved write leaves, what waiting hosts cost, and whether a backlog holds anything up."""

import asyncio
import json
import random
import resource
import statistics
import time
from typing import Any

import uvloop

from benchmarks import load, rig
from benchmarks.company import Company, Service, api_token, cpu_seconds, require_status, service, share_of_a_core
from benchmarks.rig import report

MEMBERS, HOSTS, STREAMS, WAITING = 25, 1000, 2000, 10_000
LONGEST_WAIT = 45
# Copies of a request, each with its own id in every place where the original has its id.
_COPY = """
    WITH copies AS MATERIALIZED (SELECT gen_random_uuid()::text AS id FROM generate_series(1, {count})),
    approvals AS (INSERT INTO approvals_approval SELECT copied.* FROM approvals_approval AS one, copies,
        jsonb_populate_record(one, replace(to_jsonb(one)::text, '{key}', copies.id)::jsonb) AS copied
        WHERE one.id = '{key}'),
    addressees AS (INSERT INTO approvals_addressee SELECT copied.* FROM approvals_addressee AS one, copies,
        jsonb_populate_record(one, jsonb_build_object('id', copies.id, 'approval_id', copies.id)) AS copied
        WHERE one.approval_id = '{key}')
    INSERT INTO gateway_operation SELECT copied.* FROM gateway_operation AS one, copies,
        jsonb_populate_record(one, jsonb_build_object('id', copies.id, 'approval_id', copies.id, 'key', copies.id))
        AS copied WHERE one.id = '{key}' RETURNING id::text"""
_DUE = """SELECT count(*) FROM gateway_operation AS one JOIN tenants_tenant AS tenant ON slug = tenant_id
    WHERE status = 'pending_approval' AND (due_at <= now() OR one.revision < tenant.catalog_revision)"""


def _settings() -> str:
    slow = {
        "name": "report",
        "kind": "write",
        "connection": "deploys",
        "http": {"method": "POST", "path": "/services/slow"},
    }
    limits = {"calls_per_minute": 10**7, "tools": {"report": {"concurrent_calls": 1}}}
    more = {"tools": [slow], "toolsets": [{"name": "more", "groups": ["sre"], "tools": ["report"]}]}
    return json.dumps({"format": 1, "tenant": {"slug": "bench", "limits": limits}, **more})


def approve_to_write(company: Company, upstream: Service, rounds: int) -> str:
    def once() -> float:
        key = company.ask(name=(name := f"held-{load.new_name()}"))
        # So that the presses do not fall in step with a poll.
        time.sleep(random.uniform(0, 0.1))
        pressed = company.approve(key)
        written, at = upstream.writes.get(timeout=60)
        company.call("operation_status", "succeeded", id=key, wait_seconds=LONGEST_WAIT)
        if written != name:
            raise load.WrongReply(f"{name} was approved, and {written} was written.")
        return (at - pressed) * 1000

    times = [once() for _ in range(rounds)]
    return f"median {statistics.median(times):,.0f} ms, longest {max(times):,.0f} ms"


def copies(postgres: rig.Postgres, key: str, count: int) -> list[str]:
    return [key, *(copy for (copy,) in postgres.execute(_COPY.format(key=key, count=count - 1)))]


async def hosts_wait(company: Company, server: rig.Service, requests: list[list[str]]) -> None:
    async def wait(member: int, key: str, seconds: float) -> None:
        caller = await company.caller(member).connect()
        try:
            while True:
                params = {"name": "operation_status", "arguments": {"id": key, "wait_seconds": seconds}}
                require_status(await caller.result("tools/call", params), "pending_approval")
        finally:
            caller.writer.close()

    async with asyncio.TaskGroup() as group:
        own = [(member, key) for member, keys in enumerate(requests) for key in keys]
        hosts = []
        for start in range(0, HOSTS, 50):
            hosts += [group.create_task(wait(*one, LONGEST_WAIT)) for one in own[start : start + 50]]
            # This call queues behind theirs, so the server has taken them in when it is answered.
            await asyncio.to_thread(company.call, "operation_status", "pending_approval", id=requests[0][0])
        await asyncio.sleep(2)
        report(f"{HOSTS:,} hosts waiting in operation_status", await share_of_a_core(server, 4))
        before = cpu_seconds(server)
        await asyncio.to_thread(company.edit, "members/m1@bench.example/", {"groups": ["sre", "waiting"]})
        await asyncio.sleep(2)
        report("A member's edit that wakes them all", f"{cpu_seconds(server) - before:.2f} s of CPU in 2 s")
        # A few more hosts, with short waits, ask as often as all of them would in the long run.
        for one in own[: (count := HOSTS * 2 // LONGEST_WAIT)]:
            hosts.append(group.create_task(wait(*one, 2)))
            await asyncio.sleep(2 / count)
        report(f"The same hosts, asking again every {LONGEST_WAIT} s", await share_of_a_core(server, 4))
        for host in hosts:
            host.cancel()


async def hosts_listen(company: Company, server: rig.Service, editing: Company) -> None:
    callers = load.callers_of(company.port, company.slug, company.tokens, count=STREAMS)
    for caller in callers:
        (await caller.connect()).send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        await asyncio.wait_for(caller.reader.readuntil(b"acknowledged"), 30)
    await asyncio.sleep(1)
    report(f"{STREAMS:,} listen streams", await share_of_a_core(server, 4))
    await asyncio.to_thread(editing.edit, "tools/tool_1/", {"title": "Heard"})
    edited = time.perf_counter()
    for caller in callers:
        await asyncio.wait_for(caller.reader.readuntil(b"tools/list_changed"), 30)
    report("From an edit in another process to the last of them", f"{time.perf_counter() - edited:.2f} s")
    for caller in callers:
        caller.writer.close()


def behind_a_limited_tool(company: Company, upstream: Service) -> None:
    for key in [company.call("report", "pending_approval", operation_key=load.new_name()) for _ in range(30)]:
        company.approve(key)
    report("Approve to write, with 30 writes behind a limited tool", approve_to_write(company, upstream, 3))


def edits(company: Company, other: Company, upstream: Service, server: rig.Service, postgres: rig.Postgres) -> None:
    def settled(before: float) -> str:
        while postgres.execute(_DUE) != [(0,)]:
            time.sleep(0.5)
        return f"{cpu_seconds(server) - before:.1f} s of CPU in all"

    before, took = cpu_seconds(server), company.edit("members/m2@bench.example/", {"groups": ["sre", "edited"]})
    report(f"{WAITING:,} waiting: a member's edit", f"{took * 1000:,.0f} ms, {settled(before)}")
    before, took = cpu_seconds(server), company.edit("tools/tool_1/", {"title": "Edited"})
    # The worker has begun to check them by then.
    time.sleep(2)
    for name, whose in (("the same", company), ("another", other)):
        report(f"Approve to write in {name} tenant, after a tool's edit", approve_to_write(whose, upstream, 5))
    report(f"{WAITING:,} waiting: that edit", f"{took * 1000:,.0f} ms, {settled(before)}")
    if postgres.execute("SELECT count(*) FROM gateway_operation WHERE status = 'pending_approval'") != [(WAITING,)]:
        raise load.WrongReply("An edit ended requests that it had no bearing on.")


def measure(site: rig.Site, postgres: rig.Postgres, upstream: Any) -> None:
    seeded, neighbour = site.seed(upstream, "bench", members=MEMBERS), site.seed(upstream, "other", members=1, tools=3)
    (site.folder / "settings.json").write_text(_settings())
    site.run(rig.SIGNALBOX, "apply", site.folder / "settings.json")
    with site.serve() as server:
        company = Company(server, "bench", seeded, api_token(site, "bench"))
        report("Approve to write, with the worker in the server", approve_to_write(company, upstream, 11))
        time.sleep(2)
        report("An idle server with its worker", uvloop.run(share_of_a_core(server, 4)))
        with site.serve("uvicorn", "--no-worker") as second:
            uvloop.run(hosts_listen(Company(second, "bench", seeded), second, company))
        requests = [copies(postgres, company.ask(member), HOSTS // MEMBERS) for member in range(MEMBERS)]
        uvloop.run(hosts_wait(company, server, requests))
        for member in range(MEMBERS):
            copies(postgres, company.ask(member), (WAITING - HOSTS) // MEMBERS)
        postgres.execute("ANALYZE")
        edits(company, Company(server, "other", neighbour), upstream, server, postgres)
    with site.serve("uvicorn", "--no-worker") as server, rig.Service([rig.SIGNALBOX, "worker"], 0, site.variables):
        approve_to_write(company := Company(server, "bench", seeded), upstream, 1)
        report("Approve to write, with a separate worker", approve_to_write(company, upstream, 11))
        behind_a_limited_tool(company, upstream)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with rig.new_site("postgres") as installation, service() as running:
        assert installation.postgres is not None
        measure(installation, installation.postgres, running)

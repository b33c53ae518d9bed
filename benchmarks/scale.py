"""Calls, pages, searches, the API and SCIM in a large installation, and memory over large rows.

It runs on PostgreSQL, unless `sqlite` is given. The rows are copies of a few that the product wrote.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks import load, rig
from benchmarks.rig import Service, Site, report
from benchmarks.scaling import large, pages
from benchmarks.scaling.client import Person
from benchmarks.scaling.directory import Directory

TOOLS, TENANTS, MEMBERS = 500, 32, 5000
OPERATIONS, WAITING = 200_000, 10_000
# The sealed events are exported and verified. They are then repeated, for pages and searches.
SEALED_EVENTS, EVENTS = 12_000, 1_000_000


def fill(site: Site, step: str, slug: str, *sizes: int) -> Any:
    return json.loads(site.run(sys.executable, "-m", "benchmarks.scaling.filling", step, slug, *sizes))


def people_at(server: Service, headers: dict[str, dict[str, str]]) -> dict[str, Person]:
    return {name: Person(name, server.port, own) for name, own in headers.items()}


def calls(site: Site, server: Service, tokens: dict[str, list[str]]) -> None:
    few, many = (load.callers_of(server.port, slug, tokens[slug]) for slug in ("other", "big"))
    apart = [load.Caller(server.port, f"other{n}", tokens[f"other{n}"][0]) for n in range(TENANTS)]
    every_tool = load.reads(TOOLS - 2)
    load.drive(many, every_tool, calls=TOOLS)
    contenders = {
        "small": lambda seconds: load.drive(few, load.reads(1), seconds=seconds),
        f"reads over {TOOLS:,} tools": lambda seconds: load.drive(many, every_tool, seconds=seconds),
        f"reads from {TENANTS} tenants": lambda seconds: load.drive(apart, load.reads(1), seconds=seconds),
    }
    runs = load.in_turns(contenders, seconds=0.7)
    base = runs.pop("small").per_second
    for name, run in runs.items():
        report(f"{site.engine}: {name}", f"{run.per_second:6,.0f}/s: {run.per_second / base:.0%} of the small case")
    report(f"{site.engine}: memory after calling all {TOOLS:,} tools", f"{server.megabytes:.0f} MB")


def audit(site: Site) -> None:
    file, key = site.folder / "audit.jsonl", site.folder / "key.pem"
    key.write_text(site.run(rig.SIGNALBOX, "audit", "key"))
    exporting = site.measured("audit", "export", "--tenant", "big", output=file)
    verifying = site.measured("audit", "verify", file, "--key", key, output=site.folder / "said")
    events = int((site.folder / "said").read_text().split()[1])
    period = site.folder / "evidence.zip"
    packing = site.measured("audit", "evidence", "--tenant", "big", "--since", "2020-01-01", output=period)
    for name, (seconds, megabytes) in (("export", exporting), ("verify", verifying), ("evidence", packing)):
        report(
            f"{site.engine}: audit {name}, {events:,} events", f"{events / seconds:6,.0f}/s, {megabytes:.0f} MB peak"
        )


def small_tenants(site: Site, upstream: Service) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """Their tokens, and the headers of the people of those whose pages are opened."""
    tokens = site.seed(upstream, "other", tools=2, neighbours=TENANTS)["tokens"]
    tokens |= site.seed(upstream, "large", tools=2, members=2)["tokens"]
    return tokens, {slug: fill(site, "people", slug) for slug in ("other", "large")}


def grow(site: Site, server: Service, tokens: dict[str, list[str]], headers: dict[str, Any]) -> tuple[Any, int, int]:
    """Returns some of the operations, the number of events, and the bytes that a large reply is stored in."""
    for name, status in (("ran", "succeeded"), ("held", "pending_approval")):
        large.call(load.Caller(server.port, "big", tokens["big"][0]), "deploy", status, name=name)
    large.make_originals(
        people_at(server, headers["large"])["admin"], load.Caller(server.port, "large", tokens["large"][0])
    )
    if site.postgres:
        # Otherwise checkpoints would take much of the time that the copying does.
        site.postgres.execute("ALTER SYSTEM SET max_wal_size = '8GB'")
        site.postgres.execute("SELECT pg_reload_conf()")
    with ThreadPoolExecutor(2 if site.postgres else 1) as pool:
        events = pool.submit(fill, site, "events", "big", EVENTS)
        made = pool.submit(fill, site, "operations", "big", OPERATIONS, WAITING)
        stored = pool.submit(fill, site, "large", "large", large.WRITES, large.WAITING, large.CALLS)
    if site.postgres:
        # What autovacuum would have done in the time that these rows take to come.
        site.postgres.execute("VACUUM ANALYZE")
        site.postgres.execute("CHECKPOINT")
    return made.result(), events.result(), stored.result()


def measure(engine: str) -> None:
    with rig.new_site(engine) as site, rig.module("upstream") as upstream:
        with ThreadPoolExecutor(2 if site.postgres else 1) as pool:
            small = pool.submit(small_tenants, site, upstream)
            big = pool.submit(site.seed, upstream, "big", tools=TOOLS, events=SEALED_EVENTS)
        tokens, headers = small.result()
        tokens, headers["big"] = tokens | big.result()["tokens"], fill(site, "people", "big")
        audit(site)
        # A worker would end the copied requests, since their approvals are bound to the original.
        serve = partial(site.serve, "uvicorn", "--no-worker")
        with serve() as server:
            made, events, stored = grow(site, server, tokens, headers)
            people = people_at(server, headers["big"])
            pages.time_pages(site.engine, people, made, WAITING)
            pages.time_searches(site.engine, people["auditor"], events)
            directory = Directory("other", people_at(server, headers["other"]))
            directory.compare(site.engine, MEMBERS, partial(fill, site, "members", "other", MEMBERS))
        with serve() as server:
            calls(site, server, tokens)
        with serve() as server:
            large.measure(site, server, people_at(server, headers["large"])["admin"], stored)
        report(f"{site.engine}: the worker's jobs and a purge over them", f"{fill(site, 'jobs', 'large'):.0f} MB peak")


if __name__ == "__main__":
    for name in sys.argv[1:] or rig.engines()[:1]:
        measure(name)

"""1,000 tenants, 5,000 tools in one of them, and 1,000,000 audit events: calls, console lists, export and verify."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import NAMESPACE_OID, uuid5

from benchmarks import load, rig
from benchmarks.rig import Service, Site, report

EVENTS = 1_000_000
LOG = "/admin/audit/event/"
PAGES = (
    *("/admin/", "/admin/catalog/tool/", "/admin/catalog/tool/?p=100", "/admin/catalog/tool/?q=tool_4321"),
    *("/admin/catalog/toolset/", "/admin/exposure/", "/admin/view-as/?member=m0@big.example", "/admin/tenants/member/"),
    *("/admin/approvals/approval/", "/admin/gateway/operation/", "/admin/inbox/", LOG),
    *(f"{LOG}?{name}=nothing" for name in ("actor", "client", "tool", "target", "action")),
    *(f"{LOG}?{query}" for query in ("outcome=failed", "decision=denied", "until=2020-01-01", "since=2020-01-01")),
    *(
        f"{LOG}?actor=m1@big.example&{query}"
        for query in ("outcome=failed", "target=service/s5", "client=dcr_benchmark")
    ),
)
OLDEST_ID = str(uuid5(NAMESPACE_OID, "0"))
SEARCHES = (
    *(f"{LOG}?q={words}" for words in ("nothing", OLDEST_ID[4:16], "service", "ice/s996", "s996+m1@", "ab1", "e")),
    *(f"{LOG}?q=service&{query}" for query in ("outcome=failed", "actor=nobody", "until=2020-01-01")),
)
# Each word is in every block of the index, and no event has both.
WORST_SEARCH = (f"{LOG}?q=m1@+m2@",)
REPORTS = (
    "/admin/timeline/?person=m1@big.example",
    "/admin/timeline/?client=dcr_benchmark",
    "/admin/reach/",
    "/admin/unused/",
)


def calls(site: Site, server: Service, tokens: dict[str, list[str]], upstream: Service, engine: str) -> None:
    with rig.new_site(engine) as small_site:
        small_tokens = small_site.seed(upstream, "small")["tokens"]["small"]
        with small_site.serve() as small:
            few, many = (
                load.callers_of(small.port, "small", small_tokens),
                load.callers_of(server.port, "big", tokens["big"]),
            )
            apart = [load.Caller(server.port, f"other{n}", tokens[f"other{n}"][0]) for n in range(32)]
            every_tool = load.reads(4998)
            load.drive(many, every_tool, calls=5000)
            runs = load.in_turns(
                {
                    "small": lambda seconds: load.drive(few, load.reads(), seconds=seconds),
                    "reads over 5,000 tools": lambda seconds: load.drive(many, every_tool, seconds=seconds),
                    "reads from 32 tenants": lambda seconds: load.drive(apart, load.reads(1), seconds=seconds),
                }
            )
    base = runs.pop("small").per_second
    for name, run in runs.items():
        report(
            f"{site.engine}: {name}",
            f"{run.per_second:6,.0f}/s: {run.per_second / base:.0%} of the small case",
        )
    report(f"{site.engine}: memory after calling all 5,000 tools", f"{server.megabytes:.0f} MB")


def pages(site: Site, server: Service, cookie: str, name: str, paths: tuple[str, ...]) -> None:
    def milliseconds(path: str) -> float:
        started = time.perf_counter()
        if (status := rig.get(server.port, path, {"Cookie": cookie})[0]) != 200:
            raise SystemExit(f"{path} answered {status}.")
        return (time.perf_counter() - started) * 1000

    medians = {path: statistics.median(milliseconds(path) for _ in range(5)) for path in paths}
    slowest = sorted(medians, key=medians.__getitem__)[-1]
    typical = statistics.median(medians.values())
    report(
        f"{site.engine}: {len(paths)} {name}",
        f"median {typical:.0f} ms, slowest {medians[slowest]:.0f} ms: {slowest}",
    )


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


def measure(engine: str) -> None:
    with rig.new_site(engine) as site, rig.module("upstream") as upstream:
        print(f"Filling {site.engine}. This takes several minutes.", file=sys.stderr)
        with ThreadPoolExecutor(2 if site.postgres else 1) as pool:
            others = pool.submit(site.seed, upstream, "other", tools=2, members=1, neighbours=998)
            seeded = pool.submit(site.seed, upstream, "big", tools=5000, events=EVENTS).result()
        seeded["tokens"] |= others.result()["tokens"]
        if site.postgres:
            # What autovacuum would have done in the time that such a log takes to grow.
            site.postgres.execute("VACUUM ANALYZE")
            site.postgres.execute("CHECKPOINT")
        with site.serve() as server:
            lists = {"console pages": PAGES, "searches": SEARCHES, "worst search": WORST_SEARCH, "reports": REPORTS}
            for name, paths in lists.items():
                pages(site, server, seeded["cookie"], name, paths)
        with site.serve() as server:
            calls(site, server, seeded["tokens"], upstream, engine)
        audit(site)


if __name__ == "__main__":
    for name in rig.engines():
        measure(name)

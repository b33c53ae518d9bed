"""Start-up, memory over 200,000 calls, and what 2,000 idle listen streams cost."""

import asyncio
import resource
import time

import uvloop

from benchmarks import load, rig
from benchmarks.rig import Service, Site, report

CALLS, STREAMS = 200_000, 2000


async def idle_streams(site: Site, server: Service, tokens: list[str]) -> str:
    before, callers = server.megabytes, load.callers_of(server.port, "bench", tokens, count=STREAMS)
    for caller in callers:
        (await caller.connect()).send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        await asyncio.wait_for(caller.reader.readuntil(b"acknowledged"), 30)
    busy = sum(server.process.cpu_times()[:2])
    await asyncio.sleep(10)
    figure = (
        f"{server.megabytes - before:.0f} MB more, {(sum(server.process.cpu_times()[:2]) - busy) / 10:.0%} of a core"
    )
    if site.postgres:
        [(count,)] = site.postgres.execute("SELECT count(*) - 1 FROM pg_stat_activity WHERE datname IS NOT NULL")
        figure += f", {count} database connections"
    for caller in callers:
        if caller.reader.at_eof():
            raise SystemExit("A stream was closed.")
        caller.writer.close()
    return figure


def measure(engine: str) -> None:
    with rig.new_site(engine) as site, rig.module("upstream") as upstream:
        tokens = site.seed(upstream, "bench")["tokens"]["bench"]
        for name in ("uvicorn", "daphne"):
            with site.serve(name) as server:
                label, ready = f"{site.engine}, {name}", time.perf_counter() - server.started
                report(f"{label}: start", f"ready in {ready:.1f} s, {server.megabytes:.0f} MB")
                callers, sizes = load.callers_of(server.port, "bench", tokens), []
                for _ in range(4):
                    load.drive(callers, load.reads(), calls=CALLS // 4)
                    sizes.append(f"{server.megabytes:.0f}")
                report(f"{label}: after each {CALLS // 4:,} calls", f"{', '.join(sizes)} MB")
                report(f"{label}: {STREAMS:,} idle streams", uvloop.run(idle_streams(site, server, tokens)))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for engine in rig.engines():
        measure(engine)

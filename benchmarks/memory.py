"""Start-up, and the server's memory with ten times the usual sizes: tools, members, connections and replies."""

import threading
import time
from collections.abc import Callable
from functools import partial

from benchmarks import load, rig
from benchmarks.company import service
from benchmarks.rig import report

TOOLS, MEMBERS, CONNECTIONS, CALLS = 500, 320, 320, 2000
MOST_MEGABYTES = 300


def peak_during(server: rig.Service, work: Callable[[], object]) -> float:
    sizes, done = [server.megabytes], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            sizes.append(server.megabytes)

    threading.Thread(target=sample, daemon=True).start()
    try:
        work()
    finally:
        done.set()
    return max(sizes)


async def read_300_kb(caller: load.Caller) -> None:
    params = {"name": "tool_0", "arguments": {"name": (name := f"large-{load.new_name()}")}}
    result = await caller.result("tools/call", params)
    if result.get("isError") or name not in result["content"][0]["text"]:
        raise load.WrongReply(f"{name} was asked for, and the answer is {str(result)[:300]}")


def measure(server: rig.Service, label: str, tokens: list[str]) -> None:
    report(f"{label}: start", f"ready in {time.perf_counter() - server.started:.1f} s, {server.megabytes:.0f} MB")
    many = load.callers_of(server.port, "bench", tokens, count=CONNECTIONS)
    for name, callers, work, calls in (
        (f"reads on {CONNECTIONS} connections", many, load.reads(TOOLS - 2), CALLS),
        ("as many again", many, load.reads(TOOLS - 2), CALLS),
        (f"writes on {CONNECTIONS} connections", many, load.write, CALLS // 4),
        (f"lists of {TOOLS} tools", many[:32], load.lists(), 100),
        ("replies of 300 kB", many[:32], read_300_kb, 100),
    ):
        peak = peak_during(server, partial(load.drive, callers, work, calls=calls))
        report(
            f"{label}: {name}", f"{peak:.0f} MB at most" + f", which is over {MOST_MEGABYTES}" * (peak > MOST_MEGABYTES)
        )


if __name__ == "__main__":
    with rig.new_site("postgres") as site, service() as upstream:
        seeded = site.seed(upstream, "bench", tools=TOOLS, members=MEMBERS)
        for server_name in ("uvicorn", "daphne"):
            with site.serve(server_name) as running:
                measure(running, server_name, seeded["tokens"]["bench"])

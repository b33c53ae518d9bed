"""Signalbox with every check on, beside the official SDK's server with none."""

from collections.abc import Callable
from contextlib import ExitStack

from benchmarks import load, rig
from benchmarks.load import LEGACY, MODERN, Run, Work
from benchmarks.rig import Service, report


def measure(engine: str, stack: ExitStack) -> None:
    site, upstream = stack.enter_context(rig.new_site(engine)), stack.enter_context(rig.module("upstream"))
    tokens, read = site.seed(upstream, "bench")["tokens"]["bench"], load.reads()
    baselines = {name: stack.enter_context(rig.module("baseline", upstream.port, name)) for name in ("stock", "tuned")}

    def race(ours: Service, work: Work, version: str = MODERN, count: int = 32) -> dict[str, Run]:
        def of(server: Service, tenant: str, work: Work) -> Callable[[float], Run]:
            callers = load.callers_of(server.port, tenant, tokens, version, count)
            return lambda seconds: load.drive(callers, work, seconds=seconds)

        theirs = {name: of(sdk, "baseline", read if work is load.write else work) for name, sdk in baselines.items()}
        return load.in_turns({"ours": of(ours, "bench", work), **theirs})

    def compare(name: str, runs: dict[str, Run]) -> None:
        ours = runs.pop("ours").per_second
        others = (f"{ours / run.per_second:4.1f} x {sdk} ({run.per_second:,.0f}/s)" for sdk, run in runs.items())
        report(f"{site.engine}: {name}", f"{ours:6,.0f}/s  {'  '.join(others)}")

    with site.serve("uvicorn") as uvicorn:
        compare("read, uvicorn", race(uvicorn, read))
        compare("read, uvicorn, 2025-era host", race(uvicorn, read, LEGACY))
        compare("tools/list, 50 tools", race(uvicorn, load.lists()))
        compare("allowed write, against their read", race(uvicorn, load.write))
        medians = (f"{name} {run.median_ms:.2f} ms" for name, run in race(uvicorn, read, count=1).items())
        direct = load.drive([load.Caller(upstream.port, "bench")], load.direct, seconds=1).median_ms
        report(
            f"{site.engine}: median at one connection",
            f"{', '.join(medians)}, no gateway {direct:.2f} ms",
        )
    with site.serve("daphne") as daphne:
        compare("read, daphne", race(daphne, read))
    if said := [line for line in (uvicorn.output + daphne.output).splitlines() if "Signalbox is at" not in line]:
        raise SystemExit("The server complained:\n" + "\n".join(said[:20]))


if __name__ == "__main__":
    for name in rig.engines():
        with ExitStack() as running:
            measure(name, running)

"""How long an edit from the command line takes to reach listeners on two server processes."""

import asyncio
import statistics
import time
from subprocess import DEVNULL, PIPE

import uvloop

from benchmarks import load, rig

EDITS = 10
EDIT = """
format: 1
tenant: {slug: bench}
prompts: [{name: review, title: Edit NUMBER, template: Review it.}]
toolsets: [{name: more, groups: [sre], prompts: [review]}]
"""


async def edits(site: rig.Site, callers: list[load.Caller]) -> list[float]:
    for caller in callers:
        (await caller.connect()).send("subscriptions/listen", {"notifications": {"promptsListChanged": True}})
        await caller.reader.readuntil(b"acknowledged")
    file, seconds = site.folder / "edit.yaml", []
    for number in range(EDITS):
        file.write_text(EDIT.replace("NUMBER", str(number)))
        command = (rig.SIGNALBOX, "apply", str(file))
        applying = await asyncio.create_subprocess_exec(*command, env=site.variables, stdout=DEVNULL, stderr=PIPE)
        assert applying.stderr is not None
        # It says so as soon as it has committed.
        await applying.stderr.readuntil(b"made.")
        committed = time.perf_counter()
        for caller in callers:
            await asyncio.wait_for(caller.reader.readuntil(b"prompts/list_changed"), 30)
        seconds.append(time.perf_counter() - committed)
        await applying.wait()
    return seconds


def measure(engine: str) -> None:
    with rig.new_site(engine) as site, rig.module("upstream") as upstream:
        token = site.seed(upstream, "bench", members=1)["tokens"]["bench"][0]
        with site.serve() as one, site.serve() as other:
            seconds = uvloop.run(edits(site, [load.Caller(server.port, "bench", token) for server in (one, other)]))
        figure = f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
        rig.report(f"{site.engine}: from an edit to listeners on two processes", figure)


if __name__ == "__main__":
    for name in rig.engines():
        measure(name)

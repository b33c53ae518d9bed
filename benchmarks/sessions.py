"""A read through each kind of upstream MCP server, beside a read of an HTTP tool."""

import json
import sys
from contextlib import ExitStack

from benchmarks import load, rig
from benchmarks.rig import report

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}


def read_of(tool: str) -> load.Work:
    async def read(caller: load.Caller) -> None:
        params = {"name": tool, "arguments": {"name": (name := load.new_name())}}
        load.require_echo(await caller.result("tools/call", params), caller.tenant, name)

    return read


def measure(engine: str, stack: ExitStack) -> None:
    site, upstream = stack.enter_context(rig.new_site(engine)), stack.enter_context(rig.module("upstream"))
    tokens = site.seed(upstream, "bench")["tokens"]["bench"]
    addresses: dict[str, dict[str, object]] = {
        era: {"url": f"http://127.0.0.1:{stack.enter_context(rig.module('mcp_server', era)).port}/mcp"}
        for era in ("modern", "session")
    }
    addresses["stdio"] = {"command": [sys.executable, str(rig.ROOT / "benchmarks/mcp_server.py"), "stdio"]}
    bundle = {
        "format": 1,
        "tenant": {"slug": "bench"},
        "connections": [{"name": name, "type": "mcp", **address} for name, address in addresses.items()],
        "tools": [
            {"name": name, "kind": "read", "connection": name, "mcp": "echo", "input_schema": SCHEMA}
            for name in addresses
        ],
        "toolsets": [{"name": "upstreams", "groups": ["sre"], "tools": list(addresses)}],
    }
    (site.folder / "bundle.json").write_text(json.dumps(bundle))
    site.run(rig.SIGNALBOX, "apply", site.folder / "bundle.json")
    first, second = (stack.enter_context(site.serve()) for _ in range(2))

    def run(server: rig.Service, tool: str, count: int) -> load.Run:
        callers = load.callers_of(server.port, "bench", tokens, count=count)
        return load.in_turns({tool: lambda seconds: load.drive(callers, read_of(tool), seconds=seconds)}, seconds=2)[
            tool
        ]

    for tool in ("tool_0", *addresses):
        rate = "" if tool == "stdio" else f", {run(first, tool, 32).per_second:,.0f}/s with 32"
        report(
            f"{site.engine}: {'HTTP tool' if tool == 'tool_0' else tool}",
            f"{run(first, tool, 1).median_ms:.1f} ms with one caller{rate}",
        )
    report(
        f"{site.engine}: stdio, held by another process", f"{run(second, 'stdio', 1).median_ms:.0f} ms with one caller"
    )


if __name__ == "__main__":
    for name in rig.engines():
        with ExitStack() as running:
            measure(name, running)

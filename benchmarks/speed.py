"""Signalbox with every check on, beside the official SDK's server and FastMCP with none."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from benchmarks import load, rig
from benchmarks.load import LEGACY, MODERN, Run, Work
from benchmarks.rig import Service, report

PEER_PYTHON = rig.ROOT / ".peer/bin/python"
_SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
_RULES = [{"when": 'args.name == "vault"', "then": "deny"}]

Contender = Callable[[float], Run]


def more_tools(upstream: Service, sdk_servers: dict[str, Service]) -> dict[str, Any]:
    """A bundle with the large read, and a tool for each kind of MCP server, named as its connection is."""
    urls = {"echo": f"http://127.0.0.1:{upstream.port}/bench/mcp"}
    urls |= {era: f"http://127.0.0.1:{server.port}/mcp" for era, server in sdk_servers.items()}
    servers: list[dict[str, Any]] = [{"name": name, "url": url, "auth": load.AUTH} for name, url in urls.items()]
    servers.append({"name": "stdio", "command": [sys.executable, str(rig.ROOT / "benchmarks/mcp_server.py"), "stdio"]})
    tools = [{"name": server["name"], "connection": server["name"], "mcp": "echo"} for server in servers]
    tools.append({"name": "releases", "connection": "deploys", "http": {"method": "GET", "path": "/releases/{name}"}})
    common = {"kind": "read", "input_schema": _SCHEMA, "target": "service/{{ name }}", "rules": _RULES}
    return {
        "format": 1,
        "tenant": {"slug": "bench"},
        "connections": [{"type": "mcp", **server} for server in servers],
        "tools": [tool | common for tool in tools],
        "toolsets": [{"name": "more", "groups": ["sre"], "tools": [tool["name"] for tool in tools]}],
    }


def peer(upstream: Service, kind: str) -> Service:
    if not PEER_PYTHON.exists():
        sys.exit("FastMCP is not installed. Run this with `make bench`.")
    port = rig.free_port()
    return Service([PEER_PYTHON, "-m", "benchmarks.peer", port, upstream.port, kind], port)


def compare(name: str, ours: Contender, others: dict[str, Contender]) -> None:
    runs = load.in_turns({"ours": ours, **others}, seconds=1.5)
    rate = runs.pop("ours").per_second
    ratios = (f"{rate / run.per_second:5.2f} x {other} ({run.per_second:,.0f}/s)" for other, run in runs.items())
    report(name, f"{rate:6,.0f}/s  {'  '.join(ratios)}")


def medians(name: str, contenders: dict[str, Contender]) -> None:
    runs = load.in_turns(contenders, seconds=0.5)
    report(name, ", ".join(f"{who} {run.median_ms:.2f} ms" for who, run in runs.items()))


def measure(stack: ExitStack) -> None:
    start = stack.enter_context
    site, upstream = start(rig.new_site("postgres")), start(rig.module("upstream"))
    tokens, read = site.seed(upstream, "bench")["tokens"]["bench"], load.reads()
    sdk_servers = {era: start(rig.module("mcp_server", era)) for era in ("modern", "session")}
    (site.folder / "more.json").write_text(json.dumps(more_tools(upstream, sdk_servers)))
    site.run(rig.SIGNALBOX, "apply", site.folder / "more.json")
    baseline = start(rig.module("baseline", upstream.port))
    openapi, proxy = start(peer(upstream, "openapi")), start(peer(upstream, "proxy"))

    def of(server: Service, work: Work, version: str = MODERN, count: int = 32) -> Contender:
        tenant = "baseline" if server is baseline else "peer" if server in (openapi, proxy) else "bench"
        callers = load.callers_of(server.port, tenant, tokens, version, count)
        return lambda seconds: load.drive(callers, work, seconds=seconds)

    sdk, echo, large = {"SDK": of(baseline, read)}, load.read_of("echo"), load.read_large
    with site.serve("uvicorn") as ours:
        compare("Read, small reply", of(ours, read), sdk | {"FastMCP": of(openapi, read)})
        compare("The same from a 2025 host", of(ours, read, LEGACY), {"SDK": of(baseline, read, LEGACY)})
        compare("Read, 30 kB of JSON", of(ours, large), {"SDK": of(baseline, large), "FastMCP": of(openapi, large)})
        compare("Allowed write", of(ours, load.write), {"our read": of(ours, read)} | sdk)
        compare("Read through an MCP server", of(ours, echo), sdk | {"FastMCP's proxy": of(proxy, echo)})
        compare("The same, built on the SDK", of(ours, load.read_of("modern")), sdk)
        compare("The same, with a 2025 session for each caller", of(ours, load.read_of("session")), sdk)
        compare("tools/list", of(ours, load.lists()), {"SDK": of(baseline, load.lists())})
        alone = {"HTTP": of(ours, read, count=1), "stdio": of(ours, load.read_of("stdio"), count=1)}
        alone |= {"write": of(ours, load.write, count=1), "SDK": of(baseline, read, count=1)}
        medians("One caller", alone)
        with site.serve("daphne") as daphne:
            medians("One caller, another process", {"stdio": of(daphne, load.read_of("stdio"), count=1)})
            compare("Read, small reply, under daphne", of(daphne, read), sdk)
    with rig.new_site("sqlite") as small:
        tokens = small.seed(upstream, "bench")["tokens"]["bench"]
        with small.serve("uvicorn") as on_sqlite:
            compare("Read, small reply, on SQLite", of(on_sqlite, read), sdk)
            compare("Allowed write, on SQLite", of(on_sqlite, load.write), {"our read": of(on_sqlite, read)})
    lines = (ours.output + daphne.output + on_sqlite.output).splitlines()
    if said := [line for line in lines if "Signalbox is at" not in line]:
        raise SystemExit("The server complained:\n" + "\n".join(said[:20]))


if __name__ == "__main__":
    with ExitStack() as running:
        measure(running)

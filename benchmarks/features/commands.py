"""The commands, each from its start to its end, and `signalbox stdio`."""

import json
import subprocess
import time
from pathlib import Path

from benchmarks import rig
from benchmarks.features.tenants import JSON, LARGE, SMALL, Size
from benchmarks.features.timing import META, median_ms, report, require

_IN_LARGE = "in the large tenant"


def _run(site: rig.Site, *arguments: object, says: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the output."""
    seconds, megabytes = site.measured(*arguments, output=site.folder / "said")
    require(says in (said := (site.folder / "said").read_text()), said)
    return seconds, megabytes, said


def _in_both(site: rig.Site, name: str, *arguments: str, says: str) -> dict[Size, str]:
    """In the arguments, {0} stands for the tenant's size."""
    small, large = (_run(site, *(part.format(size) for part in arguments), says=says) for size in (SMALL, LARGE))
    report(f"signalbox {name}", small[0], large[0], f"and {large[1]:.0f} MB {_IN_LARGE}", "s")
    return {SMALL: small[2].strip(), LARGE: large[2].strip()}


def apply(site: rig.Site, folder: Path) -> None:
    _in_both(site, "apply, all new", "apply", f"{folder}/{{0.slug}}.json", says="created tool python")


def tokens(site: rig.Site) -> dict[Size, str]:
    return _in_both(site, "token", "token", "--tenant", "{0.slug}", "--user", "{0.email}", says="")


def others(site: rig.Site) -> None:
    for name, says in (("--help", "Commands:"), ("check", "no issues"), ("pack kubernetes", "toolsets:")):
        rig.report(f"signalbox {name}", f"{_run(site, *name.split(), says=says)[0]:.1f} s")
    for size, text in _in_both(site, "export", "export", "--tenant", "{0.slug}", says="runbook://longest").items():
        (site.folder / f"{size.slug}.yaml").write_text(text + "\n")
    unchanged = _in_both(site, "apply, its own export", "apply", f"{site.folder}/{{0.slug}}.yaml", says="")
    require(not any(unchanged.values()), unchanged)
    (description := site.folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}))
    source = "--connection", "service", "--openapi", str(description)
    _in_both(site, "sync, one operation", "sync", "--tenant", "{0.slug}", *source, says="new tool get_a")


def stdio(site: rig.Site, tokens: dict[Size, str]) -> None:
    small, large = (_converse(site, tokens[size]) for size in (SMALL, LARGE))
    report("signalbox stdio, until the first answer", small[0], large[0], _IN_LARGE, "s")
    report("signalbox stdio, a read over TLS", small[1], large[1], _IN_LARGE)


def _converse(site: rig.Site, token: str) -> tuple[float, float]:
    params: JSON = {"name": "tool_0", "arguments": {"count": 1}, "_meta": META}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"
    started, variables = time.perf_counter(), site.variables | {"SIGNALBOX_TOKEN": token}
    with subprocess.Popen(
        [rig.SIGNALBOX, "stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
    ) as own:

        def call() -> None:
            assert own.stdin
            assert own.stdout
            own.stdin.write(line)
            own.stdin.flush()
            answer = json.loads(own.stdout.readline())
            require(len(answer.get("result", {}).get("structuredContent", {}).get("rows", ())) == 1, answer)

        call()
        return time.perf_counter() - started, median_ms(call, rounds=100)

"""Imports a description, sends its example requests through the tools, and compares what a recording server gets.

    python -m benchmarks.fidelity path/to/openapi.yaml

It lists each request that differs, and fails if the import reported nothing that explains one.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote
from uuid import uuid4

from aiohttp import web

from benchmarks import load, rig
from benchmarks.examples import ABSENT, Example, examples_in

SLUG = "bench"
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class Received(NamedTuple):
    method: str
    path: str
    query: str
    headers: Any
    body: bytes


class Difference(NamedTuple):
    what: str
    # A pattern for the import's words that would explain it.
    explanation: str = "(?!)"


def bundle(port: int) -> dict[str, Any]:
    return {
        "format": 1,
        "tenant": {"slug": SLUG, "private_networks": ["127.0.0.0/8"], "limits": {"actor_calls_per_minute": 10**6}},
        "members": [{"email": "ana@bench.example", "roles": ["admin"], "groups": ["sre"]}],
        "connections": [{"name": "api", "url": f"http://127.0.0.1:{port}"}],
        "toolsets": [{"name": "all", "groups": ["sre"]}],
    }


def reports_in(said: str) -> dict[str, str]:
    """What `sync` said about each operation."""
    items = re.finditer(r"^(?:new tool \w+ \((.+)\)|skipped tool (\S+ \S+): .*)$(?:\n    .*)*", said, re.MULTILINE)
    return {item[1] or item[2]: item[0] for item in items}


def arguments_for(example: Example, http: dict[str, Any]) -> dict[str, Any]:
    """A field that the tool lacks is given under its own name, so that the tool must refuse it or send it."""
    names = {(to["in"], to.get("name", argument)): argument for argument, to in http.get("parameters", {}).items()}
    arguments = {names[p["in"], p["name"]]: v for p, v in example.parameters if (p["in"], p["name"]) in names}
    payload = next((argument for (place, _), argument in names.items() if place == "payload"), None)
    if example.body is not ABSENT and (payload or not isinstance(example.body, dict)):
        arguments[payload or "body"] = example.body
    elif example.body is not ABSENT and http["method"] != "GET":
        arguments |= {names.get(("body", name), name): value for name, value in example.body.items()}
    return arguments | ({} if http["method"] == "GET" else {"operation_key": uuid4().hex})


def text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(text, value))
    return value if isinstance(value, str) else json.dumps(value)


def query_pairs(parameter: dict[str, Any], value: Any) -> list[tuple[str, str]]:
    name, style = parameter["name"], parameter.get("style", "form")
    explodes = (
        parameter.get("explode", style == "form")
        if "schema" in parameter
        else parameter.get("collectionFormat") == "multi"
    )
    if isinstance(value, dict):
        return [(f"{name}[{key}]" if style == "deepObject" else key, text(item)) for key, item in value.items()]
    if isinstance(value, list) and explodes:
        return [(name, text(item)) for item in value]
    return [(name, _SEPARATORS.get(style, ",").join(map(text, value)) if isinstance(value, list) else text(value))]


def differences(example: Example, got: Received) -> list[Difference]:
    path, query, found = example.path, [], []
    for parameter, value in example.parameters:
        name = parameter["name"]
        if parameter["in"] == "path":
            path = path.replace(f"{{{name}}}", text(value))
        elif parameter["in"] == "query":
            query += query_pairs(parameter, value)
        # A request with no body has no type.
        elif got.headers.get(name) != text(value) and (got.body or name.lower() != "content-type"):
            found.append(Difference(f"{name}: {got.headers.get(name)}", f"(header|parameter) {name}|{name} parameter"))
    if (got.method, unquote(got.path)) != (example.source.split()[0], path):
        found.append(Difference(f"{got.method} {got.path}", "its path"))
    if sorted(parse_qsl(got.query, keep_blank_values=True)) != sorted(query):
        found.append(Difference(f"the query {got.query}"))
    return found + body_differences(example, got)


def body_differences(example: Example, got: Received) -> list[Difference]:
    if example.body is ABSENT or not got.body:
        return [] if example.body is ABSENT and not got.body else [Difference("the body", "without its optional body")]
    media_type = got.headers["Content-Type"]
    if media_type not in example.media_types and "*/*" not in example.media_types:
        return [Difference(f"the type {media_type}")]
    sent = json.loads(got.body) if "json" in media_type else got.body.decode()
    if ("json-patch" in media_type and not isinstance(sent, list)) or sent != example.body:
        return [Difference(f"the body {got.body[:200]!r} as {media_type}")]
    return []


async def send_all(
    port: int, recorder_port: int, setup: dict[str, Any], examples: list[Example]
) -> list[list[Difference]]:
    received: list[Received] = []

    async def record(request: web.BaseRequest) -> web.Response:
        url = request.rel_url
        received.append(
            Received(request.method, url.raw_path, url.raw_query_string, request.headers, await request.read())
        )
        return web.json_response({})

    async def send(example: Example) -> list[Difference]:
        if (tool := setup["tools"].get(example.source)) is None:
            return [Difference("it was not imported", "^skipped")]
        received.clear()
        call = {"name": tool["name"], "arguments": arguments_for(example, tool["http"])}
        result = await caller.result("tools/call", call)
        if received:
            return differences(example, received[0])
        words = result["content"][0]["text"]
        fault = re.escape(words.partition(": ")[2].split(": ")[0].split(";")[0].split(". ")[0])
        return [Difference(f"refused: {words[:250]}", "A slash in" if "slash" in words else f"refused \\(.*{fault}")]

    runner = web.ServerRunner(web.Server(record))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", recorder_port).start()
    try:
        caller = await load.callers_of(port, SLUG, [setup["token"]], count=1)[0].connect()
        return [await send(example) for example in examples]
    finally:
        await runner.cleanup()


def main(file: Path) -> None:
    examples, port = list(examples_in(file)), rig.free_port()
    with rig.new_site() as site:
        (site.folder / "bundle.json").write_text(json.dumps(bundle(port)))
        site.run(rig.SIGNALBOX, "apply", site.folder / "bundle.json")
        command = ("sync", "--tenant", SLUG, "--connection", "api", "--openapi", file, "--publish-to", "all")
        seconds, megabytes = site.measured(*command, output=site.folder / "said")
        reports = reports_in((site.folder / "said").read_text())
        setup = json.loads(site.run(sys.executable, "-m", "benchmarks.allow_imported", SLUG))
        with site.serve() as server:
            results = asyncio.run(send_all(server.port, port, setup, examples))
    counts: Counter[tuple[bool, str]] = Counter()
    for example, found in zip(examples, results, strict=True):
        is_reported = all(re.search(one.explanation, reports.get(example.source, "")) for one in found)
        verdict = "exact" if not found else "reported" if is_reported else "unreported"
        counts[example.is_own, verdict] += 1
        if found:
            origin = "own" if example.is_own else "made up"
            print(f"{verdict}, {origin}: {example.source}: {'; '.join(one.what for one in found)}")
    rig.report(f"Import of {file.name}", f"{seconds:.1f} s, {megabytes:.0f} MB peak")
    rig.report("Operations, and tools", f"{len({example.source for example in examples})}, {len(setup['tools'])}")
    for is_own, label in ((True, "Its own examples"), (False, "Made-up requests for the other operations")):
        rig.report(label, ", ".join(f"{counts[is_own, v]} {v}" for v in ("exact", "reported", "unreported")))
    sys.exit(bool(counts[True, "unreported"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else sys.exit(__doc__))

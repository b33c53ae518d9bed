"""Playwright's MCP server keeps a browser in each session."""

import asyncio
import json
import re
import secrets
from contextlib import ExitStack

import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth

from tests.support.browser import QUIET, require
from tests.support.importing import sync
from tests.support.node import FOLDER, node
from tests.support.processes import Server, free_port
from tests.support.upstream import Upstream

CLI = "node_modules/@playwright/mcp/cli.js"
# Longer than the server waits for an answer to its ping.
PAUSE_SECONDS = 9


@pytest.fixture
def site(start):
    running = start(Upstream())
    page = """<h1>Page of {0}</h1><button onclick="this.textContent = 'Clicked by {0}'">Press</button>"""
    running.answer = lambda request: (200, page.format(request.path[1:]).encode(), {"Content-Type": "text/html"})
    return running


@pytest.fixture(scope="module")
def instances():
    with ExitStack() as stack:
        servers = [stack.enter_context(Server("--server", name)) for name in ("daphne", "uvicorn")]
        yield [server.ready().url for server in servers]
    assert "Traceback" not in "".join(server.output for server in servers)


@pytest.fixture(params=["http", "stdio"])
def playwright(request, acme, start, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"browser": {"launchOptions": {"args": QUIET}}}))
    options = ["--headless", "--isolated", "--no-sandbox", f"--executable-path={require('chromium')}"]
    options += [f"--output-dir={tmp_path}", f"--config={tmp_path / 'config.json'}"]
    if request.param == "stdio":
        address = {"command": [str(FOLDER / "node_modules/node/bin/node"), str(FOLDER / CLI), *options]}
    else:
        port = free_port()
        start(node(CLI, *options, "--host=127.0.0.1", f"--port={port}", f"--allowed-hosts=127.0.0.1:{port}")).says(
            "Listening"
        )
        address = {"url": f"http://127.0.0.1:{port}/mcp"}
    acme.put("connection", {"name": "browser", "type": "mcp", "timeout": "90s", **address})
    sync(acme, "browser", "--publish-to", "oncall")
    for name in ("browser_navigate", "browser_click"):
        acme.edit("tool", name, kind="write", rules=[{"then": "allow"}])


def test_two_callers_browse_at_once_through_two_instances_and_neither_sees_the_others_page(
    acme, playwright, instances, site
):
    async def browse(name, token, first, second):
        async def call(origin, tool, **arguments):
            key = {} if tool == "browser_snapshot" else {"operation_key": secrets.token_hex(8)}
            async with Client(f"{origin}/t/{acme.slug}/mcp", auth=BearerAuth(token)) as host:
                result = await host.call_tool(tool, arguments | key)
            assert not result.is_error, result.content
            return "".join(block.text for block in result.content)

        await call(first, "browser_navigate", url=f"{site.url}/{name}")
        await asyncio.sleep(PAUSE_SECONDS)
        before = await call(second, "browser_snapshot")
        await call(second, "browser_click", element="The button", target=re.search(r'"Press" \[ref=(\w+)', before)[1])
        return before + await call(first, "browser_snapshot")

    async def both(ben, eve):
        return await asyncio.gather(browse("ben", ben, *instances), browse("eve", eve, *reversed(instances)))

    bens, eves = asyncio.run(both(acme.token("ben"), acme.token("eve")))
    assert ("Clicked by ben" in bens, "of eve" in bens, "has ended" in bens) == (True, False, False)
    assert ("Clicked by eve" in eves, "of ben" in eves, "has ended" in eves) == (True, False, False)

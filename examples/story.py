"""Plays the running story against `make demo`, with the official MCP client.

    .venv/bin/python examples/story.py [ENDPOINT]

A browser opens: sign in as ben. With SIGNALBOX_TOKEN set, that token is used instead.
"""

import asyncio
import os
import sys
from typing import Any
from uuid import uuid4

from mcp import Client
from mcp.client.oauth import BearerAuth, BrowserAuth


async def play(endpoint: str) -> None:
    token = os.environ.get("SIGNALBOX_TOKEN")
    async with Client(endpoint, auth=BearerAuth(token) if token else BrowserAuth("Signalbox story")) as client:

        async def call(tool: str, **arguments: Any) -> Any:
            return await client.call_tool(tool, arguments)

        incident = (await call("search_incidents", query="checkout")).structured_content["incidents"][0]
        print(f"Incident {incident['id']}: {incident['title']}")
        read = await call("list_deployments", service="checkout")
        service, version = read.structured_content, read.meta["signalbox/version"]
        current, previous = (deployment["release"] for deployment in service["deployments"][:2])
        print(f"checkout runs {current}, and ran {previous} before.")
        runbook: Any = await client.read_resource("runbook://checkout")
        print(f"Runbook: {runbook.contents[0].text.splitlines()[0]}")

        note = {"incident_id": incident["id"], "text": f"Errors began with {current}.", "operation_key": str(uuid4())}
        for attempt in ("Added a note", "Sent it again, as after a lost reply"):
            print(f"{attempt}: the incident has {(await call('add_note', **note)).structured_content['notes']}.")

        result = await call(
            "rollback", service="checkout", release=previous, object_version=version, operation_key=str(uuid4())
        )
        operation = result.meta["signalbox/operation"]
        print(f"Asked for a rollback. Sign in as cho and decide at {operation['approval_url']}", flush=True)
        while operation["status"] in ("pending_approval", "running"):
            result = await call("operation_status", id=operation["id"], wait_seconds=30)
            operation = result.meta["signalbox/operation"]
        print(*(block.text for block in result.content), sep="\n")


if __name__ == "__main__":
    asyncio.run(play(sys.argv[1] if len(sys.argv) > 1 else "http://localhost:8000/t/acme/mcp"))

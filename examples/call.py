"""Calls one tool with the official MCP client, and prints what a model would read.

SIGNALBOX_TOKEN=... python examples/call.py ENDPOINT TOOL ARGUMENTS_AS_JSON
"""

import asyncio
import json
import os
import sys

from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp.shared.exceptions import MCPError


async def call(endpoint: str, tool: str, arguments: str) -> None:
    async with Client(endpoint, auth=BearerAuth(os.environ["SIGNALBOX_TOKEN"])) as client:
        try:
            result = await client.call_tool(tool, json.loads(arguments))
        except (MCPError, ValueError) as error:
            print(error, file=sys.stderr)
            return
    print(*(block.text for block in result.content if block.type == "text"), sep="\n")


if __name__ == "__main__":
    asyncio.run(call(*sys.argv[1:]))

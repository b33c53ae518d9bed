"""The official SDK's server, tuned: stateless, in plain JSON and with aiohttp. It has no auth and no audit."""

import sys
from functools import cache
from typing import Any

import aiohttp
import uvicorn
from mcp.server import MCPServer

port, upstream = int(sys.argv[1]), f"http://127.0.0.1:{sys.argv[2]}"
server = MCPServer("baseline", log_level="ERROR")


@cache
def pool() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(upstream, headers={"Authorization": "Bearer baseline"})


async def get_service(name: str) -> dict[str, Any]:
    """Current release of a service."""
    async with pool().get(f"/baseline/services/{name}") as response:
        return dict(await response.json())


async def releases(name: str) -> dict[str, Any]:
    """Recent releases of a service."""
    async with pool().get(f"/baseline/releases/{name}") as response:
        return dict(await response.json())


for number in range(49):
    server.add_tool(get_service, name=f"tool_{number}")
server.add_tool(releases)

application = server.streamable_http_app(
    streamable_http_path="/t/baseline/mcp", stateless_http=True, json_response=True
)
uvicorn.run(application, port=port, log_level="error", access_log=False)

"""The official SDK's server with 50 tools, no auth and no audit.

`stock` keeps the SDK's defaults and calls the upstream with the SDK's own HTTP library. `tuned` answers in plain JSON
and uses aiohttp, as Signalbox does. Both pool their connections.
"""

import sys
from functools import cache
from typing import Any

import aiohttp
import httpx2
import uvicorn
from mcp.server import MCPServer

port, upstream, is_tuned = int(sys.argv[1]), f"http://127.0.0.1:{sys.argv[2]}", sys.argv[3] == "tuned"
server = MCPServer("baseline", log_level="ERROR")
client = httpx2.AsyncClient(base_url=upstream, trust_env=False, limits=httpx2.Limits(max_keepalive_connections=100))


@cache
def pool() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(upstream)


async def get_service(name: str) -> dict[str, Any]:
    """Current release of a service."""
    if not is_tuned:
        return dict((await client.get(f"/baseline/services/{name}")).json())
    async with pool().get(f"/baseline/services/{name}") as response:
        return dict(await response.json())


for number in range(50):
    server.add_tool(get_service, name=f"tool_{number}")

application = server.streamable_http_app(
    streamable_http_path="/t/baseline/mcp", stateless_http=True, json_response=is_tuned
)
uvicorn.run(application, port=port, log_level="error", access_log=False)

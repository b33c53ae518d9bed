"""FastMCP, stateless and in plain JSON, with no auth and no audit: `PORT UPSTREAM_PORT openapi` or `... proxy`.

It runs in an environment of its own, which `make bench` installs.
"""

import sys
from typing import Any

import httpx2
import uvicorn
from fastmcp import FastMCP
from fastmcp.server import create_proxy

port, upstream = int(sys.argv[1]), f"http://127.0.0.1:{sys.argv[2]}/peer"


def operation(name: str) -> dict[str, Any]:
    parameter = {"name": "name", "in": "path", "required": True, "schema": {"type": "string", "maxLength": 100}}
    return {"get": {"operationId": name, "parameters": [parameter], "responses": {"200": {"description": "A service"}}}}


def from_openapi() -> Any:
    paths = {f"/services{number}/{{name}}": operation(f"tool_{number}") for number in range(49)}
    paths["/releases/{name}"] = operation("releases")
    client = httpx2.AsyncClient(
        base_url=upstream,
        headers={"Authorization": "Bearer peer"},
        trust_env=False,
        limits=httpx2.Limits(max_keepalive_connections=100),
    )
    return FastMCP.from_openapi(
        {"openapi": "3.1.0", "info": {"title": "Deploys", "version": "1"}, "paths": paths}, client
    )


server = create_proxy(f"{upstream}/mcp") if sys.argv[3] == "proxy" else from_openapi()
application = server.http_app("/t/peer/mcp", json_response=True, stateless_http=True)
uvicorn.run(application, port=port, log_level="error", access_log=False)

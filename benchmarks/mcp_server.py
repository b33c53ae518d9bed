"""An upstream on the official SDK: `PORT modern`, `PORT session` or `stdio`."""

import sys
from typing import Any

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("upstream", log_level="ERROR")


@server.tool()
async def echo(name: str) -> dict[str, str]:
    return {"tenant": "bench", "name": name}


def serve(port: int, era: str) -> None:
    application = server.streamable_http_app(json_response=True)

    async def of_era(scope: Any, receive: Any, send: Any) -> None:
        is_modern = (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ())
        if scope.get("path") == "/readyz" or (is_modern and era == "session"):
            await send({"type": "http.response.start", "status": 400 if is_modern else 200})
            await send({"type": "http.response.body"})
        else:
            await application(scope, receive, send)

    uvicorn.run(of_era, port=port, log_level="error")


if __name__ == "__main__":
    server.run() if sys.argv[1] == "stdio" else serve(int(sys.argv[1]), sys.argv[2])

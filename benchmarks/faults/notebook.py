"""An upstream MCP server on the official SDK, with sessions: `PORT JOURNAL`.

Before it answers a call, it adds a line to the journal, which so outlasts a SIGKILL.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from benchmarks.load import MODERN

server = MCPServer("notebook", log_level="CRITICAL")


class Line(NamedTuple):
    process: int
    session: str
    caller: str
    tool: str
    name: str


def read(journal: Path) -> list[Line]:
    return [Line(*json.loads(line)) for line in journal.read_text().splitlines()]


def _note(context: Any, caller: str, tool: str, name: str) -> dict[str, str]:
    session = context.request_context.request.headers["mcp-session-id"]
    with Path(sys.argv[2]).open("a") as journal:
        journal.write(json.dumps(Line(os.getpid(), session, caller, tool, name)) + "\n")
    return {"tenant": caller.partition("/")[0], "name": name}


@server.tool()
async def recall(context: Context, caller: str, name: str) -> dict[str, str]:
    return _note(context, caller, "recall", name)


@server.tool()
async def jot(context: Context, caller: str, name: str) -> dict[str, str]:
    return _note(context, caller, "jot", name)


def serve(port: int) -> None:
    application = server.streamable_http_app(json_response=True)

    async def with_sessions_only(scope: Any, receive: Any, send: Any) -> None:
        is_modern = (b"mcp-protocol-version", MODERN.encode()) in scope.get("headers", ())
        if scope.get("path") == "/readyz" or is_modern:
            await send({"type": "http.response.start", "status": 400 if is_modern else 200})
            await send({"type": "http.response.body"})
        else:
            await application(scope, receive, send)

    uvicorn.run(with_sessions_only, port=port, log_level="error", timeout_graceful_shutdown=1)


if __name__ == "__main__":
    serve(int(sys.argv[1]))

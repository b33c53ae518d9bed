"""An SDK-built MCP server that keeps a chosen cluster in each session. Run as a program, it serves standard streams."""

import os

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import ToolAnnotations

READ = ToolAnnotations(read_only_hint=True)


def clusters(deleted):
    server, chosen = MCPServer("clusters"), {}

    def session_of(context):
        request = context.request_context.request
        return request and (request.headers.get("mcp-session-id") or request.query_params.get("session_id"))

    @server.tool(annotations=READ)
    def use_cluster(name: str, context: Context) -> str:
        chosen[session_of(context)] = name
        return name

    @server.tool(annotations=READ)
    def which_cluster(context: Context) -> str:
        return chosen.get(session_of(context), "default")

    @server.tool()
    def delete_pod(context: Context) -> str:
        deleted.append(which_cluster(context))
        return f"deleted in {deleted[-1]}"

    @server.tool(annotations=READ)
    def process_id() -> str:
        return str(os.getpid())

    return server


if __name__ == "__main__":
    clusters([]).run()

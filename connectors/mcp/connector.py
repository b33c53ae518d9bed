"""Calling an upstream server's tools, and reading its resources, prompts and listings."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map
from mcp_types.jsonrpc import METHOD_NOT_FOUND

from connectors.auth.credentials import Credential, with_credential
from connectors.base import Invocation, Outcome, Reply, text_block
from connectors.mcp.digits import exactly
from connectors.mcp.session import Session, as_json
from connectors.models import Connection
from foundation.problems import Refused
from foundation.text import jsontext
from foundation.text.jsontext import JSON

_MAX_PAGES = 500
_MAX_ITEMS = 10_000
# The key in a listing's result, the client's method, and the capability that announces it.
_LISTINGS = (
    ("tools", "list_tools", "tools"),
    ("resources", "list_resources", "resources"),
    ("resourceTemplates", "list_resource_templates", "resources"),
    ("prompts", "list_prompts", "prompts"),
)


async def _in_session(
    connection: Connection, invocation: Invocation, work: Callable[[Client], Awaitable[Reply]]
) -> Reply:
    return await with_credential(
        connection, invocation, lambda found: Session(connection, found, invocation, {}).run(work)
    )


@dataclass(frozen=True)
class McpConnector:
    connection: Connection
    tool: str
    schema: JSON
    # The server's own name for each argument that it calls something else.
    names: dict[str, str]

    @property
    def may_resend(self) -> bool:
        return self.connection.honours_idempotency_key

    def check(self, arguments: JSON) -> None:
        """Only a declared argument may set a renamed one, since rules check only that."""
        for name in (arguments.keys() - self.names.keys()) & set(self.names.values()):
            raise Refused(f"{name}: this is not an argument of this tool.")

    async def call(self, invocation: Invocation) -> Reply:
        async def send(credential: Credential) -> Reply:
            headers = mcp_param_headers(x_mcp_header_map(self.schema), invocation.arguments)
            session = Session(self.connection, credential, invocation, headers)
            return await session.run(lambda client: work(client, session))

        async def work(client: Client, session: Session) -> Reply:
            meta: Any = {"traceparent": invocation.traceparent}
            called = await client.call_tool(
                self.tool,
                {self.names.get(name, name): value for name, value in invocation.arguments.items()},
                progress_callback=session.on_progress,
                meta=meta,
            )
            result = as_json(called)
            content, data = result.get("content", []), called.structured_content
            if result.get("isError"):
                has_no_effect = self.connection.errors_have_no_effect or not invocation.is_write
                return Reply.error("The server reported an error.", content, has_no_effect=has_no_effect)
            data = exactly(data, content, session.transport.answer)
            if data is not None and not any(block["type"] == "text" for block in content):
                content = [*content, text_block(jsontext.write(data))]
            return Reply(Outcome.SUCCEEDED, content=content, data=data)

        return await with_credential(self.connection, invocation, send)


async def read_resource(connection: Connection, uri: str, invocation: Invocation) -> Reply:
    async def work(client: Client) -> Reply:
        return Reply(Outcome.SUCCEEDED, data={"contents": as_json(await client.read_resource(uri))["contents"]})

    return await _in_session(connection, invocation, work)


async def get_prompt(connection: Connection, name: str, invocation: Invocation) -> Reply:
    async def work(client: Client) -> Reply:
        result = as_json(await client.get_prompt(name, invocation.arguments))
        return Reply(Outcome.SUCCEEDED, data={"messages": result["messages"]})

    return await _in_session(connection, invocation, work)


async def list_items(connection: Connection, invocation: Invocation, *, only_tools: bool = False) -> Reply:
    """All of each listing, or a failure: a part would make the rest look withdrawn."""

    async def work(client: Client) -> Reply:
        listings = {}
        for key, method, capability in _LISTINGS:
            offered = getattr(client.server_capabilities, capability) is not None and (key == "tools" or not only_tools)
            listings[key] = await _all_pages(getattr(client, method), key) if offered else []
        if None in listings.values():
            return Reply(
                Outcome.FAILED, f"A listing of {connection.name} does not end, or has over {_MAX_ITEMS:,} items."
            )
        return Reply(Outcome.SUCCEEDED, data=listings)

    return await _in_session(connection, invocation, work)


async def _all_pages(list_page: Any, key: str) -> list[JSON] | None:
    items: list[JSON] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MAX_PAGES and len(items) <= _MAX_ITEMS:
        try:
            page = as_json(await list_page(cursor=cursors[-1]))
        except MCPError as error:
            # Many servers have resources but no method for templates.
            if error.code == METHOD_NOT_FOUND and len(cursors) == 1:
                return []
            raise
        items += page[key]
        if "nextCursor" not in page:
            return items
        if page["nextCursor"] in cursors:
            break
        cursors.append(page["nextCursor"])
    return None

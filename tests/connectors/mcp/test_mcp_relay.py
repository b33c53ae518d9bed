"""What passes between a host and an upstream server, beside the call itself."""

from typing import Annotated

import pytest
from mcp.server.mcpserver import Context, ListRoots, MCPServer, Resolve, Sample
from mcp_types import CreateMessageResult, ListRootsResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import Field

from tests.support.host import LEGACY, MODERN, text
from tests.support.importing import sync
from tests.support.servers import Served

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

TRACE = "0af7651916cd43dd8448eb211c80319c"
ANSWERS = {
    "roots/list": {"roots": [{"uri": "file:///project"}]},
    "sampling/createMessage": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Paris"}},
}


def capital() -> Sample:
    return Sample([SamplingMessage(role="user", content=TextContent(type="text", text="France?"))], max_tokens=9)


def folders() -> ListRoots:
    return ListRoots()


@pytest.fixture(params=[MODERN, LEGACY])
def served(request, acme, start):
    server = MCPServer("upstream")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def curious(
        said: Annotated[CreateMessageResult, Resolve(capital)],
        roots: Annotated[ListRootsResult, Resolve(folders)],
        context: Context,
    ) -> str:
        await context.warning("Nearly there")
        return f"{said.content.text} {roots.roots[0].uri}"

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def where(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return region

    running = start(Served(server.streamable_http_app()))
    running.refuse = lambda headers: request.param == LEGACY and headers.get("mcp-protocol-version") == MODERN and 400
    acme.put("connection", {"name": "up", "type": "mcp", "url": f"{running.url}/mcp"})
    sync(acme, "up", "--publish-to", "oncall")
    return running


def test_sampling_roots_and_logging_are_relayed_once_an_admin_allows_them(acme, served):
    host = acme.host(version=LEGACY, capabilities={"sampling": {}, "roots": {}})
    assert (host.call("curious")["isError"], host.notifications) == (True, [])
    acme.edit("connection", "up", relay=["logging", "roots", "sampling"])
    host.on_request = lambda request: host.respond(request["id"], ANSWERS[request["method"]])
    assert host.call("curious")["content"][0]["text"] == "Paris file:///project"
    assert [message["params"] for message in host.notifications] == [{"level": "warning", "data": "Nearly there"}]


def test_marked_arguments_and_the_trace_go_on_as_headers(acme, served):
    params = {
        "name": "where",
        "arguments": {"region": "eu"},
        "_meta": {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"},
    }
    assert text(acme.host(version=LEGACY).rpc("tools/call", params)) == "eu"
    sent = served.requests[-1]
    assert (sent["mcp-param-region"], TRACE in sent["traceparent"]) == ("eu", True)
    assert acme.events("tool.called")[-1].data["trace_id"] == TRACE

"""What the official SDK's servers really answer, and what Signalbox then says happened."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import ElicitRequestURLParams, ToolAnnotations

from tests.support.host import LEGACY, LINKS, MODERN, operation, text
from tests.support.importing import sync
from tests.support.servers import Served
from tests.support.upstream import Upstream
from tests.support.world import eventually, run_worker

LINK = "https://billing.example/connect?state=1"
ALLOW = [{"then": "allow"}]
STDIO = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("local")
server.add_tool(lambda n: "done", name="touch")
server.run()
"""


@pytest.fixture
def billing(acme, start):
    server, state = MCPServer("billing"), SimpleNamespace(refunds=[], is_connected=False, together=asyncio.Barrier(110))

    @server.tool()
    def refund(order: int) -> str:
        state.refunds.append(order)
        raise ToolError("the ledger timed out")

    def require_account():
        if not state.is_connected:
            link = ElicitRequestURLParams(message="Connect your account.", url=LINK, elicitation_id="1")
            raise UrlElicitationRequiredError([link])
        return "done"

    @server.tool()
    async def meet() -> int:
        return await state.together.wait()

    server.add_tool(require_account, name="charge")
    server.add_tool(require_account, name="balance", annotations=ToolAnnotations(read_only_hint=True))
    served = start(Served(server.streamable_http_app()))
    served.refuse = lambda headers: headers.get("mcp-protocol-version") == MODERN and 400
    acme.put("connection", {"name": "billing", "type": "mcp", "url": f"{served.url}/mcp", "timeout": "90s"})
    sync(acme, "billing", "--publish-to", "oncall")
    return state


def test_an_error_after_a_write_is_unknown_and_only_other_arguments_are_sent(acme, billing):
    acme.edit("tool", "refund", rules=ALLOW)
    host = acme.host()
    first, again, other = (
        host.call("refund", order=order, operation_key=key) for order, key in ((1, "a"), (1, "b"), (2, "c"))
    )
    assert (operation(first)["status"], operation(again)["id"], billing.refunds) == (
        "unknown",
        operation(first)["id"],
        [1, 2],
    )
    assert [words in text(other) for words in ("the ledger timed out", "correct them", "no effect")] == [
        True,
        True,
        False,
    ]


def test_a_connection_can_declare_that_an_error_means_nothing_was_done(acme, billing):
    acme.edit("tool", "refund", rules=ALLOW)
    acme.edit("connection", "billing", errors_have_no_effect=True)
    assert operation(acme.host().call("refund", order=1, operation_key="a"))["status"] == "failed"


def test_a_link_that_must_be_opened_first_reaches_the_caller(acme, billing):
    acme.edit("tool", "charge", rules=ALLOW)
    result = acme.host().call("charge", operation_key="k")
    assert (operation(result)["status"], LINK in text(result), LINK in text(acme.host().call("balance"))) == (
        "failed",
        True,
        True,
    )
    [question] = acme.host(capabilities=LINKS).call("balance")["inputRequests"].values()
    assert (question["params"]["url"], LINK in str([event.data for event in acme.events()])) == (LINK, False)


def test_an_approved_write_waits_for_the_link_to_be_opened(acme, billing):
    asked = operation(acme.host().call("charge", operation_key="k"))["id"]
    acme.decide("cho", asked)
    run_worker()
    assert (LINK in text(acme.host().status(asked)), LINK in acme.browser("ben").get(acme.page(asked)).text) == (
        True,
        True,
    )
    billing.is_connected = True
    acme.browser("ben").post(acme.page(asked), {"action": "answer"})
    run_worker()
    assert acme.status(asked) == "succeeded"


def test_over_a_hundred_writes_at_once_all_reach_a_server_that_offers_a_stream(acme, billing):
    acme.edit("tool", "meet", rules=ALLOW)
    host = acme.host()
    with ThreadPoolExecutor(110) as pool:
        asked = list(pool.map(lambda n: operation(host.call("meet", operation_key=str(n)))["id"], range(110)))
    eventually(lambda: set(map(acme.status, asked)) == {"succeeded"}, 90)


def test_approved_writes_to_a_program_all_run(acme):
    acme.put("connection", {"name": "local", "type": "mcp", "command": [sys.executable, "-c", STDIO]})
    sync(acme, "local", "--publish-to", "oncall")
    asked = [operation(acme.host().call("touch", n=str(n), operation_key=str(n)))["id"] for n in range(3)]
    for one in asked:
        acme.decide("cho", one)
    run_worker()
    assert list(map(acme.status, asked)) == ["succeeded"] * 3


def test_structured_content_keeps_its_digits(acme, start):
    def answer(request):
        message = request.json if request.body else {}
        hello = (
            f'{{"protocolVersion": "{LEGACY}", "capabilities": {{}}, "serverInfo": {{"name": "a", "version": "1"}}}}'
        )
        results = {
            "initialize": hello,
            "tools/call": '{"content": [], "structuredContent": {"total": 12345678901234567.89}}',
        }
        if message.get("method") not in results:
            return 400 if "id" in message else 202, b""
        return 200, f'{{"jsonrpc": "2.0", "id": {message["id"]}, "result": {results[message["method"]]}}}'.encode()

    server = start(Upstream())
    server.answer = answer
    acme.put("connection", {"name": "up", "type": "mcp", "url": server.url})
    acme.expose({"name": "total", "kind": "read", "connection": "up", "mcp": "total"})
    assert acme.host().post("tools/call", {"name": "total"}).text.count("12345678901234567.89") == 2

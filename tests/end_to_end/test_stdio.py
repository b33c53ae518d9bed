import asyncio
import json
import subprocess

import pytest
from mcp import Client, StdioServerParameters, stdio_client
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult

from access.models import Authorization
from tests.support.processes import SIGNALBOX, environment, signalbox

pytestmark = pytest.mark.once


@pytest.fixture
def token(acme):
    acme.edit("tool", "get_service", ask={"which": {"message": "Which service?", "arguments": ["name"]}})
    return acme.token("ben")


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_is_asked_and_served_until_its_token_is_revoked(acme, token, mode):
    async def answer(context, params):
        return ElicitResult(action="accept", content={"name": "checkout"})

    def revoke():
        with acme.scope():
            Authorization.objects.all().delete()

    variables = await asyncio.to_thread(environment, SIGNALBOX_TOKEN=token)
    server = StdioServerParameters(command=SIGNALBOX, args=["stdio"], env=variables)
    async with Client(stdio_client(server), mode=mode, elicitation_callback=answer, read_timeout_seconds=60) as client:
        assert "version" in (await client.call_tool("get_service", {})).structured_content
        await asyncio.to_thread(revoke)
        with pytest.raises(MCPError, match="revoked"):
            await client.call_tool("get_service", {})


def test_a_bad_line_gets_an_error_and_the_next_is_served(token):
    lines = ["{", "x" * 3_000_000, "", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})]
    ran = subprocess.run(
        [SIGNALBOX, "stdio"],
        input="\r\n".join(lines),
        env=environment(SIGNALBOX_TOKEN=token),
        capture_output=True,
        text=True,
    )
    answers = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [answer.get("error", {}).get("code") for answer in answers] == [-32700, -32600, None]


def test_without_a_token_it_says_so_on_stderr():
    ran = signalbox("stdio", check=False)
    assert (ran.returncode, ran.stdout, "SIGNALBOX_TOKEN" in ran.stderr) == (1, "", True)

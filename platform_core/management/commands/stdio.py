import asyncio
import os
import signal
import sys
from typing import Any

from access import bearers
from foundation.concurrency.loops import wind_down
from foundation.concurrency.threads import release_connection
from foundation.problems import Refused
from platform_core.background import background_work
from platform_core.management.base import SignalboxCommand


class Command(SignalboxCommand):
    help = "Serves MCP on standard streams, as the holder of the token in SIGNALBOX_TOKEN."

    def handle(self, **_: Any) -> None:
        # The MCP SDK is slow to load, and `signalbox help` loads every command.
        from mcp_endpoint.stdio import Conversation

        token = os.environ.get("SIGNALBOX_TOKEN", "").strip()
        endpoint = bearers.endpoint_of(token)
        if endpoint is None:
            raise Refused("Set SIGNALBOX_TOKEN to a token for an MCP endpoint. `signalbox token` makes one.")
        try:
            bearers.authenticate(f"Bearer {token}", endpoint)
        except bearers.Rejected as rejection:
            raise Refused(f"SIGNALBOX_TOKEN: {rejection.message}") from None
        release_connection()
        # Whatever a tool or a library prints goes to stderr from here on.
        output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

        async def serve() -> None:
            try:
                await Conversation(token, endpoint, output).run(sys.stdin.buffer)
            finally:
                # A host sends this soon after it closes the input, and a write that has begun should still finish.
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                await wind_down()

        # No worker: a host may kill this process at any time, and other people's writes must not go with it.
        with background_work(with_worker=False):
            asyncio.run(serve())

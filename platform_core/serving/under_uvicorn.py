"""uvicorn, which drains requests by itself. Writes whose hosts have left are drained after it."""

import asyncio
import signal
import socket
from typing import Any

import uvicorn

from foundation.concurrency import stopping
from foundation.concurrency.loops import wind_down


def run(application: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(
        application,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=stopping.DRAIN_SECONDS,
    )

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            stopping.begin()
            await super().shutdown(sockets)

    async def serve() -> None:
        await Server(config).serve([listener])
        await wind_down()

    # uvicorn raises the signal again once it has stopped. By default that would end the process before it drains.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())

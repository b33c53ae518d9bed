"""daphne, with a graceful shutdown. By itself it cuts every request off at once."""

import asyncio
import socket
from typing import Any

from daphne.http_protocol import WebRequest
from daphne.server import Server, twisted_loop
from twisted.internet import reactor
from twisted.internet.defer import Deferred

from foundation.concurrency import stopping
from foundation.concurrency.loops import wind_down
from platform_core import health

_LAST_BYTES_SECONDS = 0.2


class _GracefulServer(Server):
    def __init__(self, application: Any, listener: socket.socket) -> None:
        # It insists on an endpoint, but its own endpoint for an open socket supports only IPv4.
        super().__init__(application, endpoints=["unused"], ready_callable=self._adopt, server_name="signalbox")
        self.endpoints: list[str] = []
        self._listener = listener

    def _adopt(self) -> None:
        self._port = reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, self.http_factory)

    def kill_all_applications(self) -> Any:
        return Deferred.fromFuture(twisted_loop.create_task(self._drain()))

    async def _drain(self) -> None:
        stopping.begin()
        self.application = health.stopping
        await self._port.stopListening().asFuture(twisted_loop)
        self._listener.close()
        requests = [d.get("application_instance") for p, d in self.connections.items() if isinstance(p, WebRequest)]
        await stopping.let_finish([task for task in requests if task], "requests")
        await asyncio.sleep(_LAST_BYTES_SECONDS)
        await super().kill_all_applications().asFuture(twisted_loop)


def run(application: Any, listener: socket.socket) -> None:
    _GracefulServer(application, listener).run()
    # Leaving the runner ends every task. A page's thread would otherwise wait for ever on a loop that has stopped.
    with asyncio.Runner(loop_factory=lambda: twisted_loop) as runner:
        runner.run(wind_down())

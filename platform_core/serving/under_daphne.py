"""daphne, with a graceful shutdown. By itself it cuts every request off at once."""

import asyncio
import socket
from functools import partial
from io import BytesIO
from typing import IO, Any

import uvloop

# daphne makes its event loop when it is imported. Only that loop is to be uvloop's.
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())

from daphne.http_protocol import WebRequest
from daphne.server import Server, twisted_loop
from twisted.internet import reactor
from twisted.internet.defer import Deferred

from foundation.concurrency import stopping
from foundation.concurrency.loops import wind_down
from platform_core import health
from platform_core.serving.daphne_http import Channel

asyncio.set_event_loop_policy(None)

# Twisted keeps a larger body in a temporary file.
_MOST_IN_MEMORY = 100_000
_LAST_BYTES_SECONDS = 0.2


class _GracefulServer(Server):
    def __init__(self, application: Any, listener: socket.socket) -> None:
        # It insists on an endpoint, but its own endpoint for an open socket supports only IPv4.
        super().__init__(
            partial(_with_body, application), endpoints=["unused"], ready_callable=self._adopt, server_name="signalbox"
        )
        self.endpoints: list[str] = []
        self._listener = listener

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if scope["type"] == "http" and protocol.channel.received > _MOST_IN_MEMORY:
            scope["body_file"], protocol.content = protocol.content, BytesIO()
        return super().create_application(protocol, scope)

    def _adopt(self) -> None:
        self.http_factory.buildProtocol = self._channel
        # Twisted would format a line for each request, which daphne then throws away.
        self.http_factory.log = lambda request: None
        self._port = reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, self.http_factory)

    def _channel(self, _: object) -> Channel:
        channel = Channel()
        channel.factory, channel.timeOut = self.http_factory, self.http_factory.timeOut
        channel.callLater = reactor.callLater
        return channel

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


def _with_body(application: Any, scope: dict[str, Any], receive: Any, send: Any) -> Any:
    file = scope.pop("body_file", None)
    return _from_file(application, scope, file, receive, send) if file else application(scope, receive, send)


async def _from_file(application: Any, scope: dict[str, Any], file: IO[bytes], receive: Any, send: Any) -> None:
    """The body is read only as the application asks for it. daphne's own last event, which is empty, ends it."""

    async def read() -> Any:
        chunk = file.read(_MOST_IN_MEMORY)
        return {"type": "http.request", "body": chunk, "more_body": True} if chunk else await receive()

    with file:
        await application(scope, read, send)


def run(application: Any, listener: socket.socket) -> None:
    _GracefulServer(application, listener).run()
    # Leaving the runner ends every task. A page's thread would otherwise wait for ever on a loop that has stopped.
    with asyncio.Runner(loop_factory=lambda: twisted_loop) as runner:
        runner.run(wind_down())

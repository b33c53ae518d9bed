"""Running the ASGI application under daphne or uvicorn, in one process or several."""

import asyncio
import gc
import multiprocessing
import os
import resource
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.connection import wait
from typing import Any

import django
from django.conf import settings

from foundation.concurrency import stopping
from foundation.concurrency.loops import wind_down
from foundation.problems import Refused
from platform_core import home

_LAST_BYTES_SECONDS = 0.2


def listen(host: str, port: int) -> socket.socket:
    """Bind first, so that a busy port is reported before anything else is printed."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise Refused(f"Cannot listen on {host}:{port} ({error}). Choose another with --port.") from None
    listener.setblocking(False)
    # Accepted connections inherit this. Without it, a small reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not os.environ.get("SIGNALBOX_URL"):
        settings.SIGNALBOX_URL = f"http://{'[::1]' if ':' in host else '127.0.0.1'}:{listener.getsockname()[1]}"
        home.remember_url(settings.SIGNALBOX_URL)
    return listener


def serve(listener: socket.socket, *, server: str = "daphne", processes: int = 1, with_worker: bool = True) -> None:
    if find_spec(server) is None:
        raise Refused(f"{server} is not installed. Install signalbox-mcp[{server}].")
    # Each stream and each call holds a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else min(hard, 65536)), hard))
    if processes == 1:
        return _serve_here(listener, server, with_worker)
    with tempfile.TemporaryDirectory(prefix="signalbox-metrics-") as folder:
        # So that whichever process is asked reports the counts of all.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        return _serve_in_several(listener, server, processes, with_worker)


def _serve_in_several(listener: socket.socket, server: str, processes: int, with_worker: bool) -> None:
    context = multiprocessing.get_context("spawn")
    children = [context.Process(target=_child, args=(listener, server, with_worker)) for _ in range(processes)]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        for child in children:
            child.start()
        # Otherwise the port would go on taking connections while the children stop.
        listener.close()
        wait([child.sentinel for child in children])
        raise Refused("A server process ended, so the others are stopped too. Start Signalbox again.")
    finally:
        for child in filter(multiprocessing.process.BaseProcess.is_alive, children):
            child.terminate()
        for child in children:
            child.join()


def _child(listener: socket.socket, server: str, with_worker: bool) -> None:
    django.setup()
    _serve_here(listener, server, with_worker)


def _serve_here(listener: socket.socket, server: str, with_worker: bool) -> None:
    from platform_core.asgi import application
    from platform_core.background import background_work

    # What is loaded by now stays for good. The collector would otherwise take a tenth of a busy process's time.
    gc.freeze()
    gc.set_threshold(20_000)
    with background_work(with_worker=with_worker):
        (_daphne if server == "daphne" else _uvicorn)(application, listener)


def _daphne(application: Any, listener: socket.socket) -> None:
    from daphne.http_protocol import WebRequest
    from daphne.server import Server, twisted_loop
    from twisted.internet import reactor
    from twisted.internet.defer import Deferred

    from platform_core import health

    class OnListener(Server):
        """daphne's own endpoint for an open socket knows only IPv4."""

        def __init__(self) -> None:
            super().__init__(
                application, endpoints=["the listener"], ready_callable=self.adopt, server_name="signalbox"
            )
            self.endpoints: list[str] = []

        def adopt(self) -> None:
            self.port = reactor.adoptStreamPort(listener.fileno(), listener.family, self.http_factory)

        def kill_all_applications(self) -> Any:
            return Deferred.fromFuture(twisted_loop.create_task(self.stop_gently()))

        async def stop_gently(self) -> None:
            """daphne would cut every request off at once. A host whose write has begun should get its answer."""
            stopping.begin()
            self.application = health.stopping
            await self.port.stopListening().asFuture(twisted_loop)
            listener.close()
            requests = [d.get("application_instance") for p, d in self.connections.items() if isinstance(p, WebRequest)]
            await stopping.let_finish([task for task in requests if task], "requests")
            await asyncio.sleep(_LAST_BYTES_SECONDS)
            await super().kill_all_applications().asFuture(twisted_loop)

    OnListener().run()
    # Leaving the runner ends every task. A page's thread would otherwise wait for ever on a loop that has stopped.
    with asyncio.Runner(loop_factory=lambda: twisted_loop) as runner:
        runner.run(wind_down())


def _uvicorn(application: Any, listener: socket.socket) -> None:
    import uvicorn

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

    async def run() -> None:
        await Server(config).serve([listener])
        await wind_down()

    # uvicorn raises the signal again once it has stopped. By default that would end the process before it drains.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(run())

"""One HTTP request and its response, over ASGI: plain JSON, or an event stream once anything has to go first."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from foundation.text.jsontext import JSON
from mcp_endpoint.protocol import encode

T = TypeVar("T")

MAX_BODY_BYTES = 1024 * 1024
RECHECK_SECONDS = 1
_RECHECKS_PER_KEEP_ALIVE = 15
# A request is watched for disconnection only after this delay. Most are answered sooner.
_UNWATCHED_SECONDS = 0.1
_KEEP_ALIVE = b": keep-alive\n\n"
_STREAM_HEADERS = {"content-type": "text/event-stream", "x-accel-buffering": "no"}


class Disconnected(Exception):
    pass


class Exchange:
    def __init__(
        self, scope: Mapping[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        self._receive, self._send = receive, send
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers = _headers(scope["headers"])
        self.response_headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
        self.is_streaming = False
        self.arrived = time.time()
        self._loop = asyncio.get_running_loop()
        self._watch: _Watch | None = None

    @property
    def accepts_stream(self) -> bool:
        accept = self.headers.get("accept", "*/*")
        return "text/event-stream" in accept or "*/*" in accept

    async def body(self) -> bytes | None:
        """None if it is over the limit."""
        body: bytes = b""
        while True:
            event = await self._receive()
            if event["type"] == "http.disconnect":
                raise Disconnected
            body += bytes(event.get("body", b""))
            if len(body) > MAX_BODY_BYTES:
                return None
            if not event.get("more_body"):
                return body

    def notify(self, message: JSON) -> None:
        self._send_ahead(_event(message))

    def begin_stream(self) -> None:
        self._send_ahead(_KEEP_ALIVE)

    def _send_ahead(self, chunk: bytes) -> None:
        if watch := self._watch:
            watch.ahead.append(chunk)
            self._loop.call_soon_threadsafe(watch.wake)

    async def run_watched(self, work: Coroutine[Any, Any, T], recheck: Callable[[], Awaitable[object]]) -> T:
        """Await the work while relaying what it sends ahead. It is cancelled if the client goes or `recheck` raises."""
        watch = self._watch = _Watch(self._receive, self._stream, recheck)
        timer = self._loop.call_later(_UNWATCHED_SECONDS, watch.wake)
        try:
            return await work
        except asyncio.CancelledError:
            if watch.reason and not watch.worker.uncancel():
                raise watch.reason from None
            raise
        finally:
            timer.cancel()
            self._watch = None
            await watch.end()

    async def respond(self, status: int, message: JSON | list[JSON] | None = None, **headers: str) -> None:
        if self.is_streaming:
            return await self._send({"type": "http.response.body", "body": _event(message) if message else b""})
        body = encode(message) if message else b""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"content-type": "application/json"} if message else {}
        await self._start(status, headers | {"content-length": str(len(body))})
        return await self._send({"type": "http.response.body", "body": body})

    async def end_unanswered(self) -> None:
        """Only an event stream can end without a response."""
        await self._stream(_KEEP_ALIVE)
        await self.respond(200)

    async def _stream(self, chunk: bytes) -> None:
        if not self.accepts_stream:
            return
        if not self.is_streaming:
            self.is_streaming = True
            await self._start(200, _STREAM_HEADERS)
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        lines = [(name.encode(), value.encode()) for name, value in (self.response_headers | headers).items()]
        await self._send({"type": "http.response.start", "status": status, "headers": lines})


class _Watch:
    """Runs beside a request that takes a while: sends what goes ahead, and stops the work if it must not go on."""

    def __init__(
        self,
        receive: Callable[[], Awaitable[Any]],
        stream: Callable[[bytes], Awaitable[None]],
        recheck: Callable[[], Awaitable[object]],
    ) -> None:
        self._receive, self._stream, self._recheck = receive, stream, recheck
        self.worker: Any = asyncio.current_task()
        self.ahead: deque[bytes] = deque()
        # Why the work was cancelled.
        self.reason: Exception | None = None
        self._task: asyncio.Task[None] | None = None
        self._stirred: asyncio.Event | None = None
        self._is_over = False

    def wake(self, *_: object) -> None:
        if self._stirred:
            self._stirred.set()
        elif not self._is_over:
            self._stirred = asyncio.Event()
            self._task = asyncio.create_task(self._run(self._stirred))

    async def end(self) -> None:
        """What was sent ahead still goes out before the response."""
        self._is_over = True
        if self._task:
            self.wake()
            await self._task
        while self.ahead and not self.reason:
            await self._stream(self.ahead.popleft())

    async def _run(self, stirred: asyncio.Event) -> None:
        loop, gone = asyncio.get_running_loop(), asyncio.ensure_future(self._receive())
        gone.add_done_callback(self.wake)
        # Wake on whole seconds, so that all open streams share one token lookup.
        ticks, next_tick = 0, math.ceil(loop.time() + RECHECK_SECONDS / 2)
        try:
            while not self._is_over:
                if gone.done():
                    raise Disconnected
                if loop.time() >= next_tick:
                    await self._recheck()
                    ticks, next_tick = ticks + 1, math.floor(loop.time()) + RECHECK_SECONDS
                    self.ahead.extend([_KEEP_ALIVE] * (ticks % _RECHECKS_PER_KEEP_ALIVE == 0))
                if self.ahead:
                    await self._stream(self.ahead.popleft())
                    continue
                timer = loop.call_at(next_tick, stirred.set)
                await stirred.wait()
                stirred.clear()
                timer.cancel()
        except Exception as error:
            self.reason = error
            if not self._is_over:
                self.worker.cancel()
        finally:
            gone.cancel()


def _headers(lines: list[tuple[bytes, bytes]]) -> dict[str, str]:
    """A repeated header is joined, as HTTP says, and so matches no single value."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in lines:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip()
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _event(message: JSON | list[JSON]) -> bytes:
    return b"event: message\ndata: " + encode(message) + b"\n\n"

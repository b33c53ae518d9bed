"""One HTTP request and its response, over ASGI: plain JSON, or an event stream once anything has to go first."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cached_property
from typing import Any, TypeVar

import pydantic_core

from foundation.jsontext import JSON

T = TypeVar("T")

MAX_BODY_BYTES = 1024 * 1024
RECHECK_SECONDS = 1
_RECHECKS_PER_KEEP_ALIVE = 15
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
        self.header_lines = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
        self.response_headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
        self._loop = asyncio.get_running_loop()
        self._ahead: asyncio.Queue[JSON | None] = asyncio.Queue()
        self._streaming = False

    @cached_property
    def headers(self) -> dict[str, str]:
        """A repeated header is joined, as HTTP says, and so matches no single value."""
        headers: dict[str, str] = {}
        for name, value in self.header_lines:
            headers[name] = f"{headers[name]}, {value.strip()}" if name in headers else value.strip()
        return headers

    @property
    def is_streaming(self) -> bool:
        return self._streaming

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
        self._loop.call_soon_threadsafe(self._ahead.put_nowait, message)

    def begin_stream(self) -> None:
        self._ahead.put_nowait({})

    async def attend(self, work: Coroutine[Any, Any, T], recheck: Callable[[], Awaitable[object]]) -> T:
        """Await the work while relaying what it sends ahead. It is cancelled if the client goes or `recheck` raises."""
        task, gone = asyncio.ensure_future(work), asyncio.ensure_future(self._receive())
        for future in (task, gone):
            future.add_done_callback(lambda _: self._ahead.put_nowait(None))
        ticks, next_tick = 0, self._loop.time() + RECHECK_SECONDS
        try:
            while True:
                if self._loop.time() >= next_tick:
                    await recheck()
                    ticks, next_tick = ticks + 1, self._loop.time() + RECHECK_SECONDS
                    if ticks % _RECHECKS_PER_KEEP_ALIVE == 0:
                        await self._stream(_KEEP_ALIVE)
                try:
                    async with asyncio.timeout_at(next_tick):
                        message = await self._ahead.get()
                except TimeoutError:
                    continue
                if message is None:
                    break
                await self._stream(_event(message) if message else _KEEP_ALIVE)
            if not task.done():
                raise Disconnected
            return task.result()
        finally:
            task.cancel()
            gone.cancel()

    async def respond(self, status: int, message: JSON | list[JSON] | None = None, **headers: str) -> None:
        if self._streaming:
            return await self._send({"type": "http.response.body", "body": _event(message) if message else b""})
        body = pydantic_core.to_json(message) if message else b""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"content-type": "application/json"} if message else {}
        await self._start(status, headers | {"content-length": str(len(body))})
        return await self._send({"type": "http.response.body", "body": body})

    async def _stream(self, chunk: bytes) -> None:
        if not self.accepts_stream:
            return
        if not self._streaming:
            self._streaming = True
            await self._start(200, _STREAM_HEADERS)
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        lines = [(name.encode(), value.encode()) for name, value in (self.response_headers | headers).items()]
        await self._send({"type": "http.response.start", "status": status, "headers": lines})


def _event(message: JSON | list[JSON]) -> bytes:
    return b"event: message\ndata: " + pydantic_core.to_json(message) + b"\n\n"

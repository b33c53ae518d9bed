"""The official client speaks through httpx. This sends its requests through the outbound guard, and watches them."""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

import httpx2
from aiohttp import ClientResponse

from foundation.net import outbound

MAX_STREAM_BYTES = 16 * 1024 * 1024
# No Location and no cookies, so there is nothing for the client to follow or keep.
_KEPT_HEADERS = ("content-type", "mcp-session-id")


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: ClientResponse, cleanup: AsyncExitStack, copy: list[bytes]) -> None:
        self._response, self._cleanup, self._copy = response, cleanup, copy

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.content.iter_any():
                if self._response.content.total_bytes > MAX_STREAM_BYTES:
                    raise httpx2.ReadError("the answer is too large")
                self._copy.append(chunk)
                yield chunk
        except outbound.FAULTS:
            raise httpx2.ReadError("the connection broke") from None

    async def aclose(self) -> None:
        await self._cleanup.aclose()


class GuardedTransport(httpx2.AsyncBaseTransport):
    def __init__(self, egress: outbound.EgressPolicy, *, repeatable: bool) -> None:
        self._egress, self._repeatable = egress, repeatable
        # What became of the latest JSON-RPC request, which the client's exceptions do not tell apart.
        self.status: int | None = None
        self.fault: outbound.OutboundError | None = None
        self.retry_after: str | None = None
        # Its answer as it came, with the digits that the client's parser would round.
        self.answer: list[bytes] = []
        self.attempts: list[outbound.Attempt] = []
        # The client can send a call again by itself, with state from the server's answer to the first.
        self.calls = 0

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body, cleanup = await request.aread(), AsyncExitStack()
        message = json.loads(body or b"{}")
        is_request = {"id", "method"} <= message.keys()
        attempt, copy = outbound.Attempt(), list[bytes]()
        if is_request:
            self.calls += message["method"] == "tools/call"
            self.status, self.fault, self.answer = None, None, copy
            self.attempts.append(attempt)
        headers = {
            name: value for name, value in request.headers.items() if name not in ("accept-encoding", "connection")
        }
        sending = outbound.stream(
            request.method,
            str(request.url),
            headers=headers,
            body=body or None,
            egress=self._egress,
            attempt=attempt,
            repeatable=self._repeatable,
        )
        try:
            response = await cleanup.enter_async_context(sending)
        except outbound.OutboundError as error:
            self.fault = error if is_request else self.fault
            raise httpx2.NetworkError(str(error)) from None
        if is_request:
            self.status, self.retry_after = response.status, response.headers.get("Retry-After")
        kept = {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers}
        return httpx2.Response(response.status, headers=kept, stream=_Body(response, cleanup, copy))

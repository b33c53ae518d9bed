"""HTTP under daphne. By itself it takes in a body of any size, and copies it into memory, before it calls us."""

from typing import Any
from urllib.parse import unquote

from daphne.http_protocol import WebRequest
from twisted.web.http import HTTPChannel

from platform_core import bodies

# How long the rest of a refused body is thrown away. Many clients read no answer until they have sent it all.
_LINGER_SECONDS = 30


class Request(WebRequest):
    def __init__(self, channel: "Channel", *_: object) -> None:
        # Django reads forms itself.
        super().__init__(channel, parsePOSTFormSubmission=False)

    def handleContentChunk(self, data: bytes) -> None:
        self.channel.received += len(data)
        if self.channel.received <= self.channel.limit:
            self.content.write(data)


class Channel(HTTPChannel):
    """A request with too large a body goes to the application at once and without it, which then refuses it."""

    requestFactory: Any = Request
    transport: Any
    callLater: Any
    _path: Any
    limit = received = 0
    _is_refusing = False

    def allHeadersReceived(self) -> None:
        self.limit, self.received = bodies.limit_at(unquote(self._path.partition(b"?")[0])), 0
        if self.length and self.length > self.limit:
            self.requests[-1].requestHeaders.removeHeader(b"Expect")
            self._refuse(self.length)
        super().allHeadersReceived()

    def rawDataReceived(self, data: bytes) -> None:
        if self._is_refusing:
            return
        super().rawDataReceived(data)
        if self.received > self.limit and not self._handlingRequest:
            self.allContentReceived()

    def allContentReceived(self) -> None:
        if self.received > self.limit:
            self._refuse(self.received)
        if self._is_refusing:
            self.persistent = False
        super().allContentReceived()

    def _refuse(self, length: int) -> None:
        request, self._is_refusing, self.length = self.requests[-1], True, 0
        request.requestHeaders.setRawHeaders(b"Content-Length", [b"%d" % length])
        request.responseHeaders.setRawHeaders(b"Connection", [b"close"])

    def loseConnection(self) -> None:
        if self._is_refusing:
            self.transport.loseWriteConnection()
            self.callLater(_LINGER_SECONDS, self.transport.abortConnection)
        else:
            super().loseConnection()

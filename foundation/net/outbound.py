"""All outbound HTTP. Each request is address-checked, has a deadline and a size cap, and reports if it was sent."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from foundation.concurrency.loops import PerLoop
from foundation.net.addresses import may_connect

MAX_RESPONSE_BYTES = 4 * 1024 * 1024
FAULTS = (aiohttp.ClientError, OSError, ValueError)
_PRIVATE = "private address"
_may_connect = lru_cache(maxsize=1024)(may_connect)


@dataclass(slots=True)
class Attempt:
    """Records whether a request connected. Until it has, the other side has seen nothing."""

    connected: bool = False


_attempt: ContextVar[Attempt] = ContextVar("outbound_attempt")


class OutboundError(Exception):
    """No complete answer arrived. The message holds no URL and no header, so it is safe to show."""


class NotSent(OutboundError):
    """No connection was made, so the other side saw nothing."""


class Unsendable(NotSent):
    """Trying again would not help: the address is not allowed, the certificate is wrong, or the request is invalid."""


class NoAnswer(OutboundError):
    """The request may have arrived, and may have been acted on."""


class EgressPolicy(NamedTuple):
    """Who is asking, and the private networks the operator granted them. Connections are pooled per policy."""

    tenant: str = ""
    networks: tuple[str, ...] = ()


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    charset: str | None
    complete: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


async def _close(sessions: dict[tuple[EgressPolicy, bool], aiohttp.ClientSession]) -> None:
    for session in sessions.values():
        await session.close()


_sessions: PerLoop[dict[tuple[EgressPolicy, bool], aiohttp.ClientSession]] = PerLoop(dict, _close)


def _send(
    method: str,
    url: str,
    egress: EgressPolicy,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    repeatable: bool = False,
) -> Awaitable[aiohttp.ClientResponse]:
    """Send a request to an already encoded URL. Redirects are not followed and cookies are not kept.

    Unless it is `repeatable`, the request goes out at most once, on a connection of its own: a pooled connection
    that the other side has just closed would leave us unsure whether it arrived.
    """
    return _session(egress, pooled=repeatable).request(
        method,
        URL(url, encoded=True),
        headers=headers,
        data=body,
        allow_redirects=False,
        skip_auto_headers=None if method == "GET" and body is None else ["Content-Type"],
        middlewares=() if repeatable else (_never_resend,),
    )


async def request(
    method: str, url: str, *, egress: EgressPolicy, timeout: float, max_bytes: int = MAX_RESPONSE_BYTES, **options: Any
) -> Response:
    """The body is read up to a cap, and within the deadline."""
    _attempt.set(attempt := Attempt())
    try:
        async with asyncio.timeout(timeout), await _send(method, url, egress, **options) as response:
            content = bytearray()
            while len(content) <= max_bytes and not response.content.at_eof():
                content += await response.content.readany()
    except FAULTS as error:
        raise _failure(attempt, error, timeout) from None
    charset = response.charset if ";" in response.headers.get("Content-Type", "") else None
    return Response(response.status, response.headers, bytes(content[:max_bytes]), charset, len(content) <= max_bytes)


@asynccontextmanager
async def stream(
    method: str, url: str, *, egress: EgressPolicy, attempt: Attempt, **options: Any
) -> AsyncIterator[aiohttp.ClientResponse]:
    """As `request`, for a caller that reads the body itself and keeps its own deadline."""
    _attempt.set(attempt)
    try:
        async with await _send(method, url, egress, **options) as response:
            yield response
    except FAULTS as error:
        raise _failure(attempt, error, 0) from None


def _session(egress: EgressPolicy, *, pooled: bool) -> aiohttp.ClientSession:
    sessions = _sessions.get()
    if (egress, pooled) not in sessions:
        sessions[egress, pooled] = aiohttp.ClientSession(
            # No queue here, where waiting would count as the service's time. The limits on calls bound the connections.
            connector=_Connector(socket_factory=partial(_checked_socket, egress), force_close=not pooled, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Signalbox"},
            timeout=aiohttp.ClientTimeout(),
        )
    return sessions[egress, pooled]


def _checked_socket(egress: EgressPolicy, info: aiohttp.AddrInfoType) -> socket.socket:
    """This hook sees the final address, so neither DNS rebinding nor an odd spelling of an IP address gets past."""
    family, kind, protocol, _, address = info
    if not _may_connect(str(address[0]), egress.networks):
        raise PermissionError(errno.EACCES, _PRIVATE)
    return socket.socket(family, kind, protocol)


class _Connector(aiohttp.TCPConnector):
    """Notes that the attempt connected, without the callbacks that aiohttp's tracing adds to every request."""

    async def connect(self, *args: Any, **kwargs: Any) -> Any:
        connection = await super().connect(*args, **kwargs)
        _attempt.get().connected = True
        return connection


async def _never_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE after these two errors. It leaves any other error alone."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def _failure(attempt: Attempt, error: Exception, timeout: float) -> OutboundError:
    kind, words = _explain(error, timeout)
    return (NoAnswer if attempt.connected else kind)(words)


def _explain(error: Exception, timeout: float) -> tuple[type[NotSent], str]:
    match error:
        case TimeoutError():
            return NotSent, f"no answer came within {timeout:g} s"
        case aiohttp.ClientSSLError():
            return Unsendable, "its TLS certificate was not accepted"
        case aiohttp.ClientConnectorDNSError():
            return NotSent, "its host name did not resolve"
        case aiohttp.ClientConnectorError(os_error=cause) if _PRIVATE in str(cause):
            advice = "see private_networks in the bundle"
            return Unsendable, f"it has a private address, which the operator has not granted ({advice})"
        case aiohttp.ClientConnectorError():
            return NotSent, "the connection was refused"
        case ValueError():
            return Unsendable, "its URL or headers are not valid"
    return NotSent, "the connection broke before a full answer came"

"""The one way out. Every request is address-checked, has a deadline and a size cap, and says whether it left."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from yarl import URL

from foundation.addresses import may_connect

MAX_RESPONSE_BYTES = 4 * 1024 * 1024
FAULTS = (aiohttp.ClientError, OSError, ValueError)
_PRIVATE = "private address"


class OutboundError(Exception):
    """No complete answer arrived. The message holds no URL and no header, so it is safe to show."""


class NotSent(OutboundError):
    """No connection was made, so the other side saw nothing."""


class NoAnswer(OutboundError):
    """The request may have arrived, and may have been acted on."""


@dataclass(frozen=True)
class Reach:
    """Who is asking, and the private networks the operator granted them. Connections are pooled per reach."""

    tenant: str = ""
    networks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    charset: str | None
    complete: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


_sessions: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[tuple[Reach, bool], aiohttp.ClientSession]]
_sessions = WeakKeyDictionary()


@asynccontextmanager
async def stream(
    method: str,
    url: str,
    *,
    reach: Reach,
    timeout: float | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    repeatable: bool = False,
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Send a request to an already encoded URL. Redirects are not followed and cookies are not kept.

    Unless it is `repeatable`, the request goes out at most once, on a connection of its own: a pooled connection
    that the other side has just closed would leave us unsure whether it arrived.
    """
    attempt = SimpleNamespace(connected=False)
    try:
        async with (
            asyncio.timeout(timeout) if timeout else nullcontext(),
            _session(reach, pooled=repeatable).request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                skip_auto_headers=["Content-Type"],
                middlewares=() if repeatable else (_never_resend,),
                trace_request_ctx=attempt,
            ) as response,
        ):
            yield response
    except FAULTS as error:
        raise (NoAnswer if attempt.connected else NotSent)(_explain(error, timeout or 0)) from None


async def request(
    method: str, url: str, *, reach: Reach, timeout: float, max_bytes: int = MAX_RESPONSE_BYTES, **options: Any
) -> Response:
    """As `stream`, with the body read up to a cap and within the deadline."""
    async with stream(method, url, reach=reach, timeout=timeout, **options) as response:
        content = bytearray()
        while len(content) <= max_bytes and (chunk := await response.content.readany()):
            content += chunk
        complete = len(content) <= max_bytes
        return Response(response.status, response.headers, bytes(content[:max_bytes]), response.charset, complete)


async def close_sessions() -> None:
    for session in _sessions.pop(asyncio.get_running_loop(), {}).values():
        await session.close()


def _session(reach: Reach, *, pooled: bool) -> aiohttp.ClientSession:
    sessions = _sessions.setdefault(asyncio.get_running_loop(), {})
    if (reach, pooled) not in sessions:
        trace = aiohttp.TraceConfig()
        trace.on_connection_create_end.append(_note_connection)
        trace.on_connection_reuseconn.append(_note_connection)
        sessions[reach, pooled] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                socket_factory=partial(_checked_socket, reach), force_close=not pooled, limit=0, limit_per_host=100
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Signalbox"},
            timeout=aiohttp.ClientTimeout(),
            trace_configs=[trace],
        )
    return sessions[reach, pooled]


def _checked_socket(reach: Reach, info: aiohttp.AddrInfoType) -> socket.socket:
    """This hook sees the final address, so neither DNS rebinding nor an odd spelling of an IP address gets past."""
    family, kind, protocol, _, address = info
    if not may_connect(str(address[0]), reach.networks):
        raise PermissionError(errno.EACCES, _PRIVATE)
    return socket.socket(family, kind, protocol)


async def _note_connection(session: aiohttp.ClientSession, context: SimpleNamespace, params: Any) -> None:
    context.trace_request_ctx.connected = True


async def _never_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or DELETE after these two errors. It leaves any other error alone."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def _explain(error: Exception, timeout: float) -> str:
    match error:
        case TimeoutError():
            return f"no answer came within {timeout:g} s"
        case aiohttp.ClientSSLError():
            return "its TLS certificate was not accepted"
        case aiohttp.ClientConnectorDNSError():
            return "its host name did not resolve"
        case aiohttp.ClientConnectorError(os_error=cause) if _PRIVATE in str(cause):
            return "it has a private address, which the operator has not granted (see private_networks in the bundle)"
        case aiohttp.ClientConnectorError():
            return "the connection was refused"
        case ValueError():
            return "its URL or headers are not valid"
    return "the connection broke before a full answer came"

"""All outbound HTTP. Each request is address-checked, has a deadline and a size cap, and reports if it was sent."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from foundation.concurrency.loops import PerLoop
from foundation.net import proxies, tls
from foundation.net.addresses import may_connect
from foundation.net.tls import Tls

MAX_RESPONSE_BYTES = 4 * 1024 * 1024
FAULTS = (aiohttp.ClientError, OSError, ValueError)
_PRIVATE = "private address"
_NOT_GRANTED = "it has a private address, which the operator has not granted (see private_networks in the bundle)"
_may_connect = lru_cache(maxsize=1024)(may_connect)


@dataclass(slots=True)
class Attempt:
    """Records whether a request connected. Until it has, the other side has seen nothing."""

    connected: bool = False
    # Its latest connection had served an earlier request.
    reused: bool = False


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
    """Who is asking, and the private networks the operator granted them, and their own TLS settings, if any."""

    tenant: str = ""
    networks: tuple[str, ...] = ()
    tls: Tls | None = None


class Response(NamedTuple):
    status: int
    headers: MultiMapping[str]
    body: bytes
    charset: str | None
    complete: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


# The tenant, its networks, whether connections are reused, and whether they go to the operator's proxy.
_SessionKey = tuple[str, tuple[str, ...], bool, bool]


async def _close(sessions: dict[_SessionKey, aiohttp.ClientSession]) -> None:
    for session in sessions.values():
        await session.close()


_sessions: PerLoop[dict[_SessionKey, aiohttp.ClientSession]] = PerLoop(dict, _close)


async def _send(
    method: str,
    url: str,
    egress: EgressPolicy,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    repeatable: bool = False,
) -> aiohttp.ClientResponse:
    """Send a request to an already encoded URL. Redirects are not followed and cookies are not kept.

    Unless it is `repeatable`, the request goes out at most once, on a connection of its own: a pooled connection
    that the other side has just closed would leave us unsure whether it arrived.
    """
    target = URL(url, encoded=True)
    if proxy := proxies.proxy_for(target) if proxies.configured() else None:
        if proxy.scheme == "https" and egress.tls:
            # aiohttp would use them for the proxy too.
            raise Unsendable("a connection's own ca and client certificate cannot be used through an https:// proxy")
        target, headers = await _checked_for_proxy(target, headers, egress)
    options: dict[str, Any] = {"headers": headers, "data": body, "allow_redirects": False, "proxy": proxy}
    if egress.tls:
        options["ssl"] = tls.context_for(egress.tls)
    if method != "GET" or body is not None:
        options["skip_auto_headers"] = ["Content-Type"]
    if repeatable:
        try:
            return await _session(egress, pooled=True, proxied=bool(proxy)).request(method, target, **options)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError, aiohttp.ClientConnectionResetError):
            # The other side had given this connection up, and perhaps the rest of the pool too.
            if not (_attempt.get().connected and _attempt.get().reused):
                raise
    alone = _session(egress, pooled=False, proxied=bool(proxy))
    return await alone.request(method, target, middlewares=(_never_resend,), **options)


async def _checked_for_proxy(
    url: URL, headers: Mapping[str, str] | None, egress: EgressPolicy
) -> tuple[URL, Mapping[str, str] | None]:
    """The proxy makes the connection, so the name is resolved and checked here first.

    It might resolve differently at the proxy. With https, the certificate check then fails before anything is sent.
    With http, the proxy is given the checked address.
    """
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        raise NotSent("its host name did not resolve, and Signalbox checks the address even behind a proxy") from None
    addresses = [str(info[4][0]) for info in found]
    if not all(_may_connect(address, egress.networks) for address in addresses):
        raise Unsendable(_NOT_GRANTED)
    if url.scheme == "https":
        return url, headers
    return url.with_host(addresses[0]), CIMultiDict(headers or {}, Host=str(url.host_port_subcomponent))


async def request(
    method: str, url: str, *, egress: EgressPolicy, timeout: float, max_bytes: int = MAX_RESPONSE_BYTES, **options: Any
) -> Response:
    """The body is read up to a cap, and within the deadline."""
    _attempt.set(attempt := Attempt())
    try:
        async with asyncio.timeout(timeout), await _send(method, url, egress, **options) as response:
            content, reader = bytearray(), response.content
            while len(content) <= max_bytes and not reader.at_eof():
                content += await reader.readany()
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


def _session(egress: EgressPolicy, *, pooled: bool, proxied: bool) -> aiohttp.ClientSession:
    sessions, key = _sessions.get(), (egress.tenant, egress.networks, pooled, proxied)
    if key not in sessions:
        guard = partial(_checked_socket, None if proxied else egress.networks)
        sessions[key] = aiohttp.ClientSession(
            # No queue here, where waiting would count as the service's time. The limits on calls bound the connections.
            connector=_Connector(socket_factory=guard, force_close=not pooled, limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Signalbox"},
            timeout=aiohttp.ClientTimeout(),
        )
    return sessions[key]


def _checked_socket(networks: tuple[str, ...] | None, info: aiohttp.AddrInfoType) -> socket.socket:
    """This hook sees the final address, so neither DNS rebinding nor an odd spelling of an IP address gets past.

    `networks` is None for the operator's proxy, which may have any address.
    """
    _attempt.get().reused = False
    family, kind, protocol, _, address = info
    if networks is not None and not _may_connect(str(address[0]), networks):
        raise PermissionError(errno.EACCES, _PRIVATE)
    return socket.socket(family, kind, protocol)


class _Connector(aiohttp.TCPConnector):
    """Notes how the attempt connected, without the callbacks that aiohttp's tracing adds to every request."""

    async def connect(self, *args: Any, **kwargs: Any) -> Any:
        attempt = _attempt.get()
        # Until a socket is opened for it.
        attempt.reused = True
        connection = await super().connect(*args, **kwargs)
        attempt.connected = True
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
    if tls.rejected_our_certificate(error):
        return Unsendable("it did not accept Signalbox's client certificate, or wants one (see client_certificate)")
    kind, words = _explain(error, timeout)
    return (NoAnswer if attempt.connected else kind)(words)


def _explain(error: Exception, timeout: float) -> tuple[type[NotSent], str]:
    match error:
        case TimeoutError():
            return NotSent, f"no answer came within {timeout:g} s"
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            why = getattr(cause, "verify_message", "").partition(",")[0]
            return Unsendable, f"its TLS certificate was not accepted ({why}; a connection can name its own `ca`)"
        case aiohttp.ClientSSLError():
            return Unsendable, "the TLS handshake failed"
        case aiohttp.ClientHttpProxyError(status=status):
            return NotSent if status >= 500 else Unsendable, f"the operator's proxy refused it (HTTP {status})"
        case aiohttp.ClientProxyConnectionError():
            return NotSent, "the operator's proxy could not be reached"
        case aiohttp.ClientConnectorDNSError():
            return NotSent, "its host name did not resolve"
        case aiohttp.ClientConnectorError(os_error=cause) if _PRIVATE in str(cause):
            return Unsendable, _NOT_GRANTED
        case aiohttp.ClientConnectorError():
            return NotSent, "the connection was refused"
        case ValueError():
            return Unsendable, "its URL or headers are not valid"
    return NotSent, "the connection broke before a full answer came"

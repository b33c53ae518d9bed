"""Finding out which protocol revision and transport a server speaks, and opening a session if it wants one."""

import asyncio
from urllib.parse import urljoin

from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from yarl import URL

from connectors.auth.credentials import Credential
from connectors.mcp import wire
from connectors.mcp.pipes import Pipe, ProgramPipe, SsePipe
from connectors.mcp.server import Server
from connectors.mcp.streamable import HttpLink
from connectors.mcp.wire import MODERN, Headers
from connectors.models import Connection
from foundation.concurrency.threads import in_background
from foundation.net import outbound
from foundation.text.jsontext import JSON

_IDENTITY = {"name": "signalbox", "version": "1"}
_REDIRECTS = (301, 302, 307, 308)
# What a server answers to a POST if it speaks only the 2024 transport.
_NOT_STREAMABLE = (400, 404, 405)


def stamped(message: JSON, version: str, capabilities: JSON) -> tuple[JSON, Headers]:
    """The request as this revision wants it, and its headers."""
    headers = {"MCP-Protocol-Version": version}
    if version != MODERN:
        return message, headers
    method, params = message["method"], message["params"]
    headers["Mcp-Method"] = method
    if method in NAME_BEARING_METHODS:
        headers["Mcp-Name"] = encode_header_value(params[NAME_BEARING_METHODS[method]])
    meta = {
        PROTOCOL_VERSION_META_KEY: version,
        CLIENT_INFO_META_KEY: _IDENTITY,
        CLIENT_CAPABILITIES_META_KEY: capabilities,
    }
    return message | {"params": params | {"_meta": params.get("_meta", {}) | meta}}, headers


def http_link(
    connection: Connection, credential: Credential, server: Server | None = None, *, repeatable: bool = True
) -> HttpLink:
    url = connection.whole_url(connection.url)
    if server and server.path:
        url = str(URL(url, encoded=True).with_path(server.path, encoded=True, keep_query=True))
    return HttpLink(credential.added_to(url), connection.egress, repeatable, server.session_id if server else "")


async def connect(connection: Connection, credential: Credential) -> tuple[Server, HttpLink | Pipe]:
    """Raises HttpRefusal or OutboundError. No tool has been called."""
    try:
        async with asyncio.timeout(connection.seconds):
            if connection.command:
                return await _over_pipe(ProgramPipe(connection.command, connection.pass_env), "stdio", connection, {})
            return await _following_a_redirect(connection, credential)
    except TimeoutError:
        raise outbound.NotSent(f"no answer came within {connection.seconds:g} s") from None
    except wire.SessionLost:
        raise outbound.NotSent("its session ended as soon as it began") from None


async def _following_a_redirect(connection: Connection, credential: Credential) -> tuple[Server, HttpLink | Pipe]:
    """Many servers redirect /mcp to /mcp/. Behind a TLS proxy they get the scheme wrong, so only the path is taken."""
    try:
        return await _over_http(connection, credential, "")
    except wire.HttpRefusal as refusal:
        if refusal.status not in _REDIRECTS:
            raise
        try:
            own, target = URL(connection.url), URL(urljoin(connection.url, refusal.location))
        except ValueError:
            raise refusal from None
    if (
        target.host != own.host
        or target.explicit_port not in (None, own.port)
        or (own.scheme, target.scheme) == ("http", "https")
    ):
        raise outbound.Unsendable(
            "it redirects to another origin; put the address that it redirects to in the connection"
        )
    return await _over_http(connection, credential, target.raw_path)


async def _over_http(connection: Connection, credential: Credential, path: str) -> tuple[Server, HttpLink | Pipe]:
    link, headers = http_link(connection, credential, Server("http", "", [], path)), credential.headers
    try:
        if found := await _discover(link, headers):
            return Server("http", *found, path), link
    except wire.HttpRefusal as refusal:
        if refusal.status in (*_REDIRECTS, 401, 403, 429):
            raise
    try:
        found = await _initialize(link, connection, headers)
    except wire.HttpRefusal as refusal:
        if refusal.status not in _NOT_STREAMABLE:
            raise
        try:
            return await _over_pipe(SsePipe(link, headers, credential.added_to), "sse", connection, headers)
        except wire.HttpRefusal:
            raise refusal from None
    if found is None:
        raise outbound.Unsendable("it speaks no revision of MCP that Signalbox knows")
    return Server("http", *found, path, link.session_id), link


async def _over_pipe(pipe: Pipe, transport: str, connection: Connection, headers: Headers) -> tuple[Server, Pipe]:
    try:
        await pipe.open()
        # The older handshake goes first, because some programs stop on a method that they do not know.
        found = await _initialize(pipe, connection, headers) or await _discover(pipe, headers)
        if found is None:
            raise outbound.Unsendable("it speaks no revision of MCP that Signalbox knows")
    except BaseException:
        in_background(pipe.close())
        raise
    return Server(transport, *found), pipe


async def _discover(link: wire.Link, headers: Headers) -> tuple[str, list[str]] | None:
    message, own = stamped(wire.request("server/discover", {}), MODERN, {})
    try:
        result = await _result_of(link, message, headers | own)
    except outbound.NoAnswer:
        return None
    versions = result.get("supportedVersions")
    return (MODERN, _capabilities(result)) if isinstance(versions, list) and MODERN in versions else None


async def _initialize(link: wire.Link, connection: Connection, headers: Headers) -> tuple[str, list[str]] | None:
    # A session outlives the call, and the caller's next host may be able to ask what this one cannot.
    capabilities: JSON = {"elicitation": {"form": {}, "url": {}}} | {
        name: {} for name in connection.relay if name != "logging"
    }
    params = {"protocolVersion": HANDSHAKE_PROTOCOL_VERSIONS[-1], "capabilities": capabilities, "clientInfo": _IDENTITY}
    result = await _result_of(link, wire.request("initialize", params), headers)
    if (version := result.get("protocolVersion")) not in HANDSHAKE_PROTOCOL_VERSIONS:
        return None
    await link.send(wire.notification("notifications/initialized"), headers | {"MCP-Protocol-Version": version})
    return version, _capabilities(result)


async def _result_of(link: wire.Link, message: JSON, headers: Headers) -> JSON:
    result = (await link.request(message, headers, lambda message: None, outbound.Attempt())).get("result")
    return result if isinstance(result, dict) else {}


def _capabilities(result: JSON) -> list[str]:
    offered = result.get("capabilities")
    return [
        name
        for name in ("tools", "resources", "prompts")
        if isinstance(offered, dict) and offered.get(name) is not None
    ]

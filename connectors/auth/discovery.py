"""Finding an MCP server's authorization server from its URL, as the MCP specification describes."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from mcp.client.auth import utils
from mcp.shared.auth_utils import check_resource_allowed
from yarl import URL

from connectors.auth.oauth import TokenServerDown
from connectors.base import parsed
from connectors.models import Connection
from foundation.net import outbound
from foundation.net.origin import is_loopback
from foundation.problems import Refused
from foundation.text.jsontext import JSON

_TIMEOUT = 10
_MAX_BYTES = 256 * 1024
# Any request draws the challenge. This one does nothing if the server needs no credential.
_PROBE = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


class Discovered(NamedTuple):
    # The authorization server's metadata.
    server: JSON
    # What the MCP server calls itself, and the scopes that it asks for. Both may be empty.
    resource: str
    scopes: str


async def discover(connection: Connection) -> Discovered:
    """Raises Refused with the reason."""
    url, challenge = connection.url.partition("?")[0], await _challenge(connection)
    named = challenge.get("resource_metadata", "")
    named = connection.origin + named if named.startswith("/") else named
    about = await _first_document(connection, utils.build_protected_resource_metadata_discovery_urls(named, url))
    resource, issuers = about.get("resource"), about.get("authorization_servers")
    if about and not (
        isinstance(resource, str) and _is_url(resource) and check_resource_allowed(url, resource.partition("?")[0])
    ):
        raise Refused(f"The OAuth metadata of {connection.name} is for another server's address.")
    # A server of the 2025-03-26 revision has no such document, and is its own authorization server.
    issuer = str(issuers[0]) if isinstance(issuers, list) and issuers else None
    if issuer and not _is_url(issuer):
        raise Refused(f"The authorization server of {connection.name} does not have an https:// address.")
    server = await _first_document(
        connection, utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, url)
    )
    if not server:
        raise Refused(
            f"{connection.name} publishes no OAuth metadata. An admin must give its OAuth URLs, or another credential."
        )
    if str(server.get("issuer")).rstrip("/") != (issuer or connection.origin).rstrip("/"):
        raise Refused(f"The OAuth metadata for {connection.name} names another issuer than the one that it came from.")
    for key in ("authorization_endpoint", "token_endpoint", "registration_endpoint"):
        if (server.get(key) or key == "token_endpoint") and not _is_url(server.get(key)):
            raise Refused(f"The {key} for {connection.name} is not an https:// address.")
    return Discovered(server, str(resource or ""), challenge.get("scope") or " ".join(texts(about, "scopes_supported")))


def texts(document: JSON, key: str) -> list[str]:
    listed = document.get(key)
    return [item for item in listed if isinstance(item, str)] if isinstance(listed, list) else []


def _is_url(url: Any) -> bool:
    try:
        return bool(URL(url).host) and (url.startswith("https://") or is_loopback(url))
    except (TypeError, ValueError):
        return False


async def _challenge(connection: Connection) -> dict[str, str]:
    headers = connection.header_values()[0] | {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    response = await _fetch(connection, "POST", connection.whole_url(connection.url), headers=headers, body=_PROBE)
    given = ", ".join(response.headers.getall("WWW-Authenticate", ()))
    return {
        name.lower(): quoted or bare
        for name, quoted, bare in re.findall(r'(?<![\w-])([\w-]{1,40})=(?:"([^"]*)"|([^\s,]+))', given[:8000])
    }


async def _first_document(connection: Connection, urls: Iterable[str]) -> JSON:
    for url in filter(_is_url, urls):
        response = await _fetch(connection, "GET", str(URL(url)), headers={"Accept": "application/json"})
        if response.ok and isinstance(document := parsed(response.body.decode(errors="replace")), dict):
            return document
    return {}


async def _fetch(connection: Connection, method: str, url: str, **options: Any) -> outbound.Response:
    try:
        return await outbound.request(
            method, url, egress=connection.egress_for(url), timeout=_TIMEOUT, max_bytes=_MAX_BYTES, **options
        )
    except outbound.OutboundError as error:
        raise TokenServerDown(f"The OAuth metadata for {connection.name} could not be read: {error}.") from None

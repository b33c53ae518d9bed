"""Reading what a connection offers for import. The console and `signalbox sync` both start here."""

from catalog.imports.offers import Offer
from catalog.imports.openapi import description, operations
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from gateway.upstream import sources
from tenants.actors import Actor


def offers_from(connection: Connection, actor: Actor | None, openapi: bytes | str | None = None) -> list[Offer]:
    """`openapi` is a description, or its URL. An MCP server is asked instead."""
    if (openapi is None) != (connection.type == "mcp"):
        raise Refused("An http connection needs an OpenAPI description (--openapi). An mcp connection takes none.")
    if openapi is None:
        return wait_for(sources.offers_of(connection, actor))
    if isinstance(openapi, str):
        openapi = description.fetch(openapi, connection, actor.member_id if actor else None)
    return list(operations.offers_in(description.Description(openapi), connection))

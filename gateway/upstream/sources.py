"""Asking an MCP server what it offers."""

import asyncio
from functools import partial

from catalog.imports import upstream
from catalog.imports.offers import Offer
from connectors.base import Invocation, Outcome
from connectors.models import Connection
from foundation.problems import Refused
from foundation.tracing import continue_trace
from gateway.upstream.invoking import invoke
from tenants.actors import Actor


async def offers_of(connection: Connection, actor: Actor | None, *, only_tools: bool = False) -> list[Offer]:
    """`actor` is whose account to list with, where the connection uses each person's own."""
    from connectors.mcp.listings import list_items

    if actor is None and connection.is_per_user:
        raise Refused(f"{connection.name} uses each person's own account. Name a connected member with --user.")
    actor = actor or Actor(connection.tenant_id, 0, 0, "", frozenset(), frozenset(), 0, 0)
    # Some servers list a tool that asks questions only to a client that can answer them.
    invocation = Invocation(actor, {}, continue_trace(), ask_modes=("form", "url"))
    reply = (await invoke(partial(list_items, connection, only_tools=only_tools), invocation)).reply
    if reply.outcome != Outcome.SUCCEEDED:
        raise Refused(reply.reason or f"{connection.name} asked a question instead of listing.")
    # Converting schemas takes too long for the event loop, and a comparison needs none.
    return upstream.to_compare(reply.data) if only_tools else await asyncio.to_thread(upstream.offers_in, reply.data)

"""Testing a connection, without calling any of its tools."""

import time
from dataclasses import dataclass

from audit import log
from audit.actions import Action
from catalog.editing.editor import editing
from catalog.editing.kinds import CONNECTIONS
from catalog.editing.kinds.base import Author
from connectors.base import Invocation
from connectors.http.connector import HttpConnector
from connectors.http.mapping import HttpMapping
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from foundation.tracing import continue_trace
from gateway.upstream import sources
from gateway.upstream.invoking import invoke
from tenants.actors import Actor


@dataclass(frozen=True)
class Probe:
    ok: bool
    detail: str


def probe(connection: Connection, actor: Actor) -> Probe:
    started = time.perf_counter()
    found = (_list if connection.type == "mcp" else _get)(connection, actor)
    data = {"detail": found.detail, "duration_ms": round((time.perf_counter() - started) * 1000, 1)}
    outcome = "succeeded" if found.ok else "failed"
    log.record(log.Entry(Action.CONNECTION_TESTED, actor.email, subject=connection.name, outcome=outcome, data=data))
    return found


def _list(connection: Connection, actor: Actor) -> Probe:
    try:
        tools = sum(offer.kind == "tool" for offer in wait_for(sources.offers_of(connection, actor)))
    except Refused as refusal:
        return Probe(False, str(refusal))
    return Probe(True, f"It answered, and offers {tools} tool{'s' * (tools != 1)}.")


def _get(connection: Connection, actor: Actor) -> Probe:
    connector = HttpConnector(connection, HttpMapping(method="GET", path="/"))
    reply = wait_for(invoke(connector.call, Invocation(actor, {}, continue_trace()))).reply
    if reply.is_good:
        return Probe(True, "It answered.")
    if reply.status and reply.is_healthy and reply.status != 403:
        # Few APIs serve anything at their base URL.
        return Probe(True, f"It is reachable: its base URL answers HTTP {reply.status}. Try a tool to prove the rest.")
    return Probe(False, reply.reason)


def use_oauth(connection: Connection, *, by: Author) -> None:
    """Have each person sign in to an MCP server that has no credential yet. Raises Refused if it offers no OAuth."""
    from connectors.auth.discovery import discover

    if connection.auth or connection.type != "mcp" or not connection.url:
        raise Refused("Only an MCP server that has a URL and no credential can be switched to OAuth.")
    wait_for(discover(connection))
    with editing(by) as editor:
        document = CONNECTIONS.for_admins(CONNECTIONS.document(connection)) | {"auth": {"type": "user_oauth"}}
        editor.put(CONNECTIONS, document, expected_version=connection.version)

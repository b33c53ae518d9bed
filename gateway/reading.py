"""Runbooks and prompts go through the same exposure, limits and audit as tools."""

from collections.abc import Awaitable, Callable

from audit import log
from connectors.base import Invocation, Outcome, Reply
from connectors.models import Connection
from foundation.jsontext import JSON
from foundation.problems import Refused
from foundation.text import shorten
from gateway import accounts, limits
from gateway.calls import Call, NotFound, Questions
from gateway.pipeline import exposure_for

MARKDOWN = "text/markdown"


class Unavailable(Refused):
    """The upstream server that holds it did not give it."""


async def read_runbook(call: Call) -> JSON | Questions:
    catalog, exposure = await exposure_for(call.principal)
    await limits.admit(call, catalog.tenant)
    runbook = exposure.runbook_at(call.name)
    if runbook is None:
        await log.record_async(call.entry("runbook.read", "not_found"))
        raise NotFound(f"Resource not found: {shorten(call.name, 255)}")
    if runbook.connection:
        from connectors.mcp.connector import read_resource

        return await _from_upstream(
            call, "runbook.read", runbook.connection, read_resource, call.name, {"version": runbook.version}
        )
    await log.record_async(call.entry("runbook.read", "succeeded", version=runbook.version))
    return {"contents": [{"uri": runbook.uri, "mimeType": runbook.mime_type or MARKDOWN, "text": runbook.text}]}


async def get_prompt(call: Call) -> JSON | Questions:
    catalog, exposure = await exposure_for(call.principal)
    await limits.admit(call, catalog.tenant)
    prompt = exposure.prompts.get(call.name)
    if prompt is None:
        await log.record_async(call.entry("prompt.read", "not_found"))
        raise NotFound(f"Unknown prompt: {shorten(call.name, 100)}")
    row, facts = prompt.row, {"version": prompt.row.version, "arguments": sorted(call.arguments)}
    try:
        arguments = prompt.known_arguments(call.arguments)
        messages = [] if row.connection else prompt.messages(arguments)
    except Refused as refusal:
        await log.record_async(call.entry("prompt.read", "invalid", detail=str(refusal), **facts))  # type: ignore[arg-type]
        raise
    if row.connection:
        from connectors.mcp.connector import get_prompt as get_upstream_prompt

        return await _from_upstream(call, "prompt.read", row.connection, get_upstream_prompt, row.mcp, facts, arguments)
    await log.record_async(call.entry("prompt.read", "succeeded", **facts))  # type: ignore[arg-type]
    return {"messages": messages} | ({"description": row.description} if row.description else {})


async def _from_upstream(
    call: Call,
    action: str,
    connection: Connection,
    fetch: Callable[[Connection, str, Invocation], Awaitable[Reply]],
    name: str,
    facts: JSON,
    arguments: JSON | None = None,
) -> JSON | Questions:
    if link := await accounts.link_if_needed(call, action, [connection]):
        return link
    reply = await fetch(connection, name, call.invocation(arguments or {}))
    outcome = reply.outcome if reply.outcome in (Outcome.SUCCEEDED, Outcome.ASKING) else Outcome.FAILED
    await log.record_async(call.entry(action, outcome.value, detail=reply.reason, **facts))
    if outcome == Outcome.FAILED:
        raise Unavailable(" ".join([reply.reason, *(block.get("text", "") for block in reply.content)]))
    return Questions(reply.questions) if outcome == Outcome.ASKING else dict(reply.data)

"""Runbooks and prompts go through the same exposure, limits and audit as tools."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from audit import log
from catalog.compiled.snapshots import Exposure
from catalog.formats.uris import uri_template
from connectors.base import Invocation, Outcome, Reply, text_block
from connectors.models import Connection
from foundation.problems import Refused
from foundation.text.display import shorten
from foundation.text.jsontext import JSON, digest
from gateway.calls import accounts
from gateway.calls.call import Call, NotFound, Questions
from gateway.calls.pipeline import enter
from gateway.calls.questions import with_asked_arguments
from gateway.upstream.invoking import invoke

MARKDOWN = "text/markdown"


class Unavailable(Refused):
    """The upstream server that holds it did not give it."""


async def read_runbook(call: Call) -> JSON | Questions:
    _, exposure, permit = await enter(call)
    with permit:
        return await _read(call, exposure)


async def _read(call: Call, exposure: Exposure) -> JSON | Questions:
    runbook = exposure.runbook_at(call.name)
    if runbook is None:
        await log.record_async(call.entry("runbook.read", "not_found"))
        raise NotFound(f"Resource not found: {shorten(call.name, 255)}")
    if runbook.connection:
        from connectors.mcp.connector import read_resource

        return await _from_upstream(
            call, "runbook.read", runbook.connection, read_resource, call.name, {"version": runbook.version}
        )
    text = runbook.text
    if runbook.is_template:
        try:
            text = runbook.template.render(uri_template(runbook.uri).match(call.name))
        except Refused as refusal:
            await log.record_async(call.entry("runbook.read", "invalid", version=runbook.version, detail=str(refusal)))
            raise
    await log.record_async(call.entry("runbook.read", "succeeded", version=runbook.version))
    body = {"blob": "".join(text.split())} if runbook.base64 else {"text": text}
    return {"contents": [{"uri": call.name, "mimeType": runbook.mime_type or MARKDOWN, **body}]}


async def suggest(call: Call, kind: str, argument: str) -> list[str]:
    """The values that an admin listed for an argument of a prompt or a runbook template."""
    _, exposure, permit = await enter(call)
    with permit:
        prompt = exposure.prompts.get(call.name) if kind == "prompt" else None
        row = prompt.row if prompt else exposure.runbooks.get(call.name) if kind == "runbook" else None
        await log.record_async(call.entry(f"{kind}.completed", "succeeded" if row else "not_found"))
    if row is None:
        raise NotFound("There is no such prompt or resource template.")
    return list(row.suggest.get(argument, ()))


async def get_prompt(call: Call) -> JSON | Questions:
    _, exposure, permit = await enter(call)
    with permit:
        return await _fill_in(call, exposure)


async def _fill_in(call: Call, exposure: Exposure) -> JSON | Questions:
    prompt = exposure.prompts.get(call.name)
    if prompt is None:
        await log.record_async(call.entry("prompt.read", "not_found"))
        raise NotFound(f"Unknown prompt: {shorten(call.name, 100)}")
    row = prompt.row
    if isinstance(filled := with_asked_arguments(call, row.ask, prompt.properties), Questions):
        await log.record_async(call.entry("prompt.read", "asking", version=row.version))
        return filled
    facts: JSON = {"version": row.version, "arguments": sorted(filled.arguments)}
    try:
        arguments = prompt.known_arguments(filled.arguments)
        messages = [] if row.connection else await _with_content(call, exposure, prompt.messages(arguments))
    except Refused as refusal:
        await log.record_async(call.entry("prompt.read", "invalid", detail=str(refusal), **facts))
        raise
    if isinstance(messages, Questions):
        return messages
    if row.connection:
        from connectors.mcp.connector import get_prompt as get_upstream_prompt

        return await _from_upstream(call, "prompt.read", row.connection, get_upstream_prompt, row.mcp, facts, arguments)
    await log.record_async(call.entry("prompt.read", "succeeded", **facts))
    return {"messages": messages} | ({"description": row.description} if row.description else {})


async def _with_content(call: Call, exposure: Exposure, messages: list[JSON]) -> list[JSON] | Questions:
    """An embedded runbook is read as the caller, so a prompt shows nobody more than they could read themselves."""
    filled = []
    for message in messages:
        if "text" in message:
            blocks = [text_block(message["text"])]
        elif isinstance(read := await _read(replace(call, name=message["runbook"]), exposure), Questions):
            return read
        else:
            blocks = [_embedded(part) for part in read["contents"]]
        filled += [{"role": message["role"], "content": block} for block in blocks]
    return filled


def _embedded(part: JSON) -> JSON:
    medium = part.get("mimeType", "").partition("/")[0]
    if "blob" in part and medium in ("image", "audio"):
        return {"type": medium, "data": part["blob"], "mimeType": part["mimeType"]}
    return {"type": "resource", "resource": part}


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
    # A prompt can embed runbooks of several servers. What the user told one of them must not reach another.
    prefix = f"{digest([connection.name, name])[:8]}-"
    own = replace(call, answers={k.removeprefix(prefix): v for k, v in call.answers.items() if k.startswith(prefix)})
    reply = (await invoke(partial(fetch, connection, name), own.invocation(arguments or {}, connection.relay))).reply
    outcome = reply.outcome if reply.outcome in (Outcome.SUCCEEDED, Outcome.ASKING) else Outcome.FAILED
    await log.record_async(call.entry(action, outcome.value, detail=reply.reason, **facts))
    if outcome == Outcome.FAILED:
        raise Unavailable(" ".join([reply.reason, *(block.get("text", "") for block in reply.content)]))
    questions = {prefix + key: question for key, question in reply.questions.items()}
    return Questions(questions) if outcome == Outcome.ASKING else dict(reply.data)

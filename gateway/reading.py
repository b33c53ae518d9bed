"""Runbooks and prompts go through the same exposure, limits and audit as tools."""

from audit import log
from foundation.jsontext import JSON
from foundation.problems import Refused
from foundation.text import shorten
from gateway import limits
from gateway.calls import Call, NotFound
from gateway.pipeline import exposure_for

MARKDOWN = "text/markdown"


async def read_runbook(call: Call) -> JSON:
    catalog, exposure = await exposure_for(call.principal)
    await limits.admit(call, catalog.tenant)
    runbook = exposure.runbooks.get(call.name)
    if runbook is None:
        await log.record_async(call.entry("runbook.read", "not_found"))
        raise NotFound(f"Resource not found: {shorten(call.name, 255)}")
    await log.record_async(call.entry("runbook.read", "succeeded", version=runbook.version))
    return {"contents": [{"uri": runbook.uri, "mimeType": MARKDOWN, "text": runbook.text}]}


async def get_prompt(call: Call) -> JSON:
    catalog, exposure = await exposure_for(call.principal)
    await limits.admit(call, catalog.tenant)
    prompt = exposure.prompts.get(call.name)
    if prompt is None:
        await log.record_async(call.entry("prompt.read", "not_found"))
        raise NotFound(f"Unknown prompt: {shorten(call.name, 100)}")
    facts: JSON = {"version": prompt.row.version, "arguments": sorted(call.arguments)}
    try:
        messages = prompt.messages(call.arguments)
    except Refused as refusal:
        await log.record_async(call.entry("prompt.read", "invalid", detail=str(refusal), **facts))
        raise
    await log.record_async(call.entry("prompt.read", "succeeded", **facts))
    return {"messages": messages} | ({"description": prompt.row.description} if prompt.row.description else {})

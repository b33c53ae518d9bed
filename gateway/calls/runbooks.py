"""Reading a runbook, which hosts know as a resource. It has the same exposure, limits and audit as a tool call."""

from audit.actions import Action
from catalog.compiled.snapshots import Exposure
from catalog.formats.uris import uri_template
from foundation.problems import NotFound, Refused
from foundation.text.display import shorten
from foundation.text.jsontext import JSON
from gateway.calls.admission import admit
from gateway.calls.call import Call, Questions
from gateway.calls.outcomes import CallOutcome, conclude
from gateway.calls.relaying import relay

MARKDOWN = "text/markdown"


async def read_runbook(call: Call) -> JSON | Questions:
    with await admit(call) as admission:
        return await conclude(call, steps(call, admission.exposure))


async def steps(call: Call, exposure: Exposure) -> CallOutcome[JSON | Questions]:
    runbook, action = exposure.runbook_at(call.name), Action.RUNBOOK_READ
    if runbook is None:
        return CallOutcome("not_found", NotFound(f"Resource not found: {shorten(call.name, 255)}"), action=action)
    data: JSON = {"version": runbook.version}
    if runbook.connection:
        from connectors.mcp.connector import read_resource

        return await relay(call, action, runbook.connection, read_resource, call.name, data)
    text = runbook.text
    if runbook.is_template:
        try:
            text = runbook.template.render(uri_template(runbook.uri).match(call.name))
        except Refused as refusal:
            return CallOutcome("invalid", refusal, data | {"detail": str(refusal)}, action)
    body = {"blob": "".join(text.split())} if runbook.base64 else {"text": text}
    contents = [{"uri": call.name, "mimeType": runbook.mime_type or MARKDOWN, **body}]
    return CallOutcome("succeeded", {"contents": contents}, data, action)

"""The built-in tool `operation_status`."""

from audit import log
from catalog.formats.schemas import Validator
from catalog.models import OPERATION_STATUS
from foundation.concurrency.threads import in_database
from foundation.text.jsontext import JSON
from gateway.calls.call import LONGEST_WAIT, Call, NotFound
from gateway.calls.results import error_result, operation_result
from gateway.operations import watching

_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "The operation's id, from the result of the call that started it."},
        "wait_seconds": {
            "type": "number",
            "minimum": 0,
            "description": f"How long to wait for the outcome before answering. More than {LONGEST_WAIT:g} is cut.",
        },
    },
    "required": ["id"],
    "additionalProperties": False,
}
_validator = Validator(_SCHEMA)

LISTING = {
    "name": OPERATION_STATUS,
    "description": "Get the status or result of one of your own earlier calls that was waiting or still running.",
    "inputSchema": _SCHEMA,
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
}


async def call_status_tool(call: Call) -> JSON:
    if faults := _validator.faults(call.arguments):
        await log.record_async(call.entry("tool.called", "invalid", detail=faults))
        return error_result(f"Invalid arguments: {'; '.join(faults)}.")
    try:
        now = await in_database(watching.get_status, call.principal, call.arguments["id"])
        seconds = min(call.arguments.get("wait_seconds", 0), LONGEST_WAIT)
        now = await watching.wait(call.principal, now, seconds, for_requester=True, for_approvers=True)
    except NotFound as error:
        await log.record_async(call.entry("tool.called", "not_found"))
        return error_result(str(error))
    await log.record_async(call.entry("operation.read", now.operation.status, operation=str(now.operation.pk)))
    return operation_result(now)

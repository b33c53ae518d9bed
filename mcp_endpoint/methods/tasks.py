"""The Tasks extension. A task is a view of an operation, and has its id."""

from contextlib import suppress
from typing import Any

from django.utils import timezone
from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS

from audit.actions import Action
from audit.chain import timestamp
from foundation.concurrency.threads import in_database
from foundation.problems import NotFound, Refused
from foundation.text.jsontext import JSON
from gateway.calls import outcomes
from gateway.calls.outcomes import CallOutcome
from gateway.models import TASK_LIFETIME, Status
from gateway.operations import actions
from gateway.operations.results import OperationView, operation_meta, operation_result, what_it_waits_for
from gateway.operations.status import status_on_arrival
from mcp_endpoint import rounds
from mcp_endpoint.protocol import Request, RpcError

ENDED = ("completed", "failed", "cancelled")


def created(view: OperationView) -> JSON:
    return {"resultType": "task", **_task(view)}


async def get(request: Request) -> JSON:
    return await describe(request, await find(request))


async def describe(request: Request, view: OperationView) -> JSON:
    operation, task = view.operation, _task(view)
    if operation.questions and view.may_see_result and not request.lacks(operation.questions):
        return task | {"status": "input_required", "inputRequests": operation.questions}
    if task["status"] == "failed":
        return task | {"error": {"code": INTERNAL_ERROR, "message": operation.detail}}
    if task["status"] != "completed":
        return task
    await outcomes.audit(request.call(operation.tool), outcomes.status_read(view, None))
    return task | {"result": {"resultType": "complete", **operation_result(view)}}


async def update(request: Request) -> JSON:
    if not isinstance(request.params.get("inputResponses"), dict):
        raise RpcError(INVALID_PARAMS, "inputResponses must be an object.")
    operation = (await find(request)).operation
    actor, responses = request.principal.actor, rounds.responses(request)
    try:
        await in_database(actions.answer, operation.pk, actor=actor, responses=responses)
    except Refused as refusal:
        raise RpcError(INVALID_PARAMS, str(refusal)) from None
    return {}


async def cancel(request: Request) -> JSON:
    operation = (await find(request)).operation
    # The protocol asks only for an acknowledgement. If it was too late, the task's status says so.
    with suppress(Refused):
        await in_database(actions.cancel, operation.pk, actor=request.principal.actor)
    return {}


async def find_task(request: Request, task_id: Any) -> OperationView | None:
    with suppress(NotFound):
        view = await status_on_arrival(request.principal, task_id)
        if timezone.now() < view.operation.created_at + TASK_LIFETIME:
            return view
    return None


async def find(request: Request) -> OperationView:
    if not request.takes_task:
        raise RpcError.needs_tasks()
    if view := await find_task(request, request.params.get("taskId")):
        return view
    await outcomes.audit(request.call(request.method), CallOutcome("not_found", None, action=Action.OPERATION_READ))
    raise RpcError(INVALID_PARAMS, "There is no such task, or it has expired.")


def _task(view: OperationView) -> JSON:
    operation = view.operation
    status = "working" if operation.is_open else "cancelled" if operation.status == Status.CANCELLED else "completed"
    # The tool said nothing at all. A write is always `completed`: its result says whether it may be tried again.
    if operation.status == Status.FAILED and not operation.is_write and not (operation.result or {}).get("content"):
        status = "failed"
    message = what_it_waits_for(operation) if operation.is_open and view.may_see_result else operation.detail
    return {
        "taskId": str(operation.pk),
        "status": status,
        "statusMessage": message or operation.status,
        "createdAt": timestamp(operation.created_at),
        "lastUpdatedAt": timestamp(operation.updated_at),
        "ttlMs": int(TASK_LIFETIME.total_seconds() * 1000),
        "pollIntervalMs": 2000 if operation.status == Status.PENDING else 500,
        "_meta": operation_meta(view),
    }

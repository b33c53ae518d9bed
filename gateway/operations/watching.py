"""Where a caller's own operation stands, authorized on every look."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from approvals.models import Approval
from catalog.compiled.snapshots import catalog_for
from foundation.concurrency.threads import in_database
from gateway.calls.call import NotFound
from gateway.models import Operation, Status
from gateway.operations import claims, transitions
from tenants.actors import Principal, actor_for

_POLL_SECONDS = 0.2
_NO_SUCH_OPERATION = "You have no operation with this id."


@dataclass(frozen=True)
class OperationView:
    operation: Operation
    replayed: bool = False
    # False once the caller has lost the tool. They still learn the status, but see nothing that the tool returned.
    may_see_result: bool = True
    # The call had a key of its own, but is the same as this one, whose outcome is unknown.
    under_new_key: bool = False


def get_status(principal: Principal, operation_id: Any) -> OperationView:
    try:
        key = UUID(str(operation_id))
    except ValueError:
        raise NotFound(_NO_SUCH_OPERATION) from None
    actor = actor_for(principal.actor.user_id)
    operation = transitions.operations().filter(pk=key, actor_id=principal.actor.user_id).first()
    if actor is None or operation is None:
        raise NotFound(_NO_SUCH_OPERATION)
    if operation.status == Status.PENDING and (operation.revision < actor.revision or operation.is_due):
        with transitions.locked(operation.pk) as operation:
            if operation.status == Status.PENDING:
                claims.review(operation)
    exposed = catalog_for(actor).exposure(actor, principal.toolset).tools
    return OperationView(operation, may_see_result=operation.tool in exposed)


async def wait(
    principal: Principal,
    view: OperationView,
    seconds: float,
    *,
    for_requester: bool = False,
    for_approvers: bool = False,
) -> OperationView:
    """Wait for the outcome, holding no database connection. Unless told to, do not wait for people."""
    deadline = time.monotonic() + seconds
    while view.operation.is_open and (left := deadline - time.monotonic()) > 0:
        approval = view.operation.approval
        undecided = approval is not None and approval.status == Approval.Status.PENDING
        worth_waiting = for_requester if view.operation.awaits_requester else for_approvers
        if view.operation.questions or (undecided and not worth_waiting):
            break
        await asyncio.sleep(min(left, _POLL_SECONDS))
        view = replace(await in_database(get_status, principal, view.operation.pk), replayed=view.replayed)
    return view

"""Where a caller's own operation stands, authorized on every look."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from approvals.models import Approval
from catalog.snapshots import catalog_for
from foundation.threads import in_database
from gateway import claims, lifecycle
from gateway.calls import NotFound
from gateway.models import Operation, Status
from tenants.actors import Principal, actor_for

_POLL_SECONDS = 0.2
_NO_SUCH_OPERATION = "You have no operation with this id."


@dataclass(frozen=True)
class Standing:
    operation: Operation
    replayed: bool = False
    # False once the caller has lost the tool. They still learn the status, but see nothing that the tool returned.
    may_see_result: bool = True
    # The call had a key of its own, but is the same as this one, whose outcome is unknown.
    under_new_key: bool = False


def look(principal: Principal, operation_id: Any) -> Standing:
    try:
        key = UUID(str(operation_id))
    except ValueError:
        raise NotFound(_NO_SUCH_OPERATION) from None
    actor = actor_for(principal.actor.user_id)
    operation = lifecycle.operations().filter(pk=key, actor_id=principal.actor.user_id).first()
    if actor is None or operation is None:
        raise NotFound(_NO_SUCH_OPERATION)
    if operation.status == Status.PENDING and (operation.revision < actor.revision or operation.is_due):
        with lifecycle.locked(operation.pk) as operation:
            if operation.status == Status.PENDING:
                claims.review(operation)
    exposed = catalog_for(actor).exposure(actor, principal.toolset).tools
    return Standing(operation, may_see_result=operation.tool in exposed)


async def wait(
    principal: Principal,
    standing: Standing,
    seconds: float,
    *,
    for_requester: bool = False,
    for_approvers: bool = False,
) -> Standing:
    """Wait for the outcome, holding no database connection. Unless told to, do not wait for people."""
    deadline = time.monotonic() + seconds
    while standing.operation.is_open and (left := deadline - time.monotonic()) > 0:
        approval = standing.operation.approval
        undecided = approval is not None and approval.status == Approval.Status.PENDING
        worth_waiting = for_requester if standing.operation.awaits_requester else for_approvers
        if standing.operation.questions or (undecided and not worth_waiting):
            break
        await asyncio.sleep(min(left, _POLL_SECONDS))
        standing = replace(await in_database(look, principal, standing.operation.pk), replayed=standing.replayed)
    return standing

"""The status of a caller's own operation. Their rights are checked each time it is read."""

import time
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.utils import timezone

from approvals.models import Approval
from catalog.compiled.snapshots import catalog_for
from foundation.concurrency.threads import in_database
from foundation.db import feed
from foundation.problems import NotFound
from gateway.models import Operation, Status
from gateway.operations import claims, store
from gateway.operations.results import OperationView
from tenants.actors import Principal, actor_for
from tenants.revisions import EDITS

_NO_SUCH_OPERATION = "You have no operation with this id."


def get_status(principal: Principal, operation_id: Any) -> OperationView:
    try:
        key = UUID(str(operation_id))
    except ValueError:
        raise NotFound(_NO_SUCH_OPERATION) from None
    actor = actor_for(principal.actor.user_id)
    operation = store.operations().filter(pk=key, actor_id=principal.actor.user_id).first()
    if actor is None or operation is None:
        raise NotFound(_NO_SUCH_OPERATION)
    if operation.status == Status.PENDING and (operation.revision < actor.revision or operation.is_due):
        with store.locked(operation.pk) as operation:
            if operation.status == Status.PENDING:
                claims.review(operation)
    if operation.is_plan:
        return OperationView(operation, steps=store.steps_of(operation))
    exposed = catalog_for(actor).exposure(actor, principal.toolset).tools
    return OperationView(operation, may_see_result=operation.tool in exposed)


async def wait_for_outcome(
    principal: Principal,
    view: OperationView,
    seconds: float,
    *,
    for_requester: bool = False,
    for_approvers: bool = False,
) -> OperationView:
    """Wait for the outcome, holding no database connection. Unless told to, do not wait for people."""
    deadline, key = time.monotonic() + seconds, view.operation.pk

    def patience(operation: Operation) -> float:
        left = deadline - time.monotonic()
        if not operation.is_open or operation.questions:
            return 0
        if operation.approval is None or operation.approval.status != Approval.Status.PENDING:
            return left
        until_expiry = max(0.01, (operation.approval.expires_at - timezone.now()).total_seconds())
        return min(left, until_expiry) if (for_requester if operation.awaits_requester else for_approvers) else 0

    if patience(view.operation) <= 0:
        return view
    with feed.listen(store.PROGRESS.of(key), EDITS.of(principal.actor.tenant)) as listener:
        while True:
            view = replace(await in_database(get_status, principal, key), replayed=view.replayed)
            if (left := patience(view.operation)) <= 0:
                return view
            await listener.changed(left)

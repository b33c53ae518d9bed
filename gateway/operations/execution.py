"""Running an operation under a lease: make an attempt, record what came of it, and repeat if that is safe."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from uuid import UUID

from approvals.models import Approval
from connectors.base import Progress
from foundation import tracing
from foundation.concurrency import stopping
from foundation.concurrency.threads import in_database
from gateway.limits import permits
from gateway.models import Operation, Status
from gateway.operations import claims, following, plans, settling, store
from gateway.operations.attempt import Attempt, authorize
from gateway.operations.authorization import AuthorizedCall, NoLongerValid
from gateway.operations.leases import Lease
from gateway.operations.store import LeaseLost
from gateway.operations.versions import ObjectState

logger = logging.getLogger(__name__)

_ROOM_POLL_SECONDS = 0.5


async def process_due(operation_id: UUID) -> None:
    """Do whatever a due operation needs. A plan and its steps hand over to each other without waiting for a poll."""
    next_id = await _process(operation_id)
    while next_id and not stopping.has_begun():
        next_id = await _process(next_id)


async def _process(operation_id: UUID) -> UUID | None:
    due = await in_database(
        Operation.objects.select_related("tenant", "approval").defer("approval__request", "approval__object_state").get,
        pk=operation_id,
    )
    if due.is_plan:
        return await plans.advance(operation_id)
    may_run = due.approval is None or due.approval.status != Approval.Status.PENDING
    permit = await permits.admit_run(due.tenant, due.actor_id, due.tool) if may_run else None
    if may_run and permit is None:
        await asyncio.sleep(_ROOM_POLL_SECONDS)
        return None
    with permit or nullcontext():
        if operation := await in_database(claims.claim, operation_id):
            with tracing.span(f"run {operation.tool}", operation.traceparent, operation.tenant_id):
                await Run(operation).run()
    return due.plan_id


class Run:
    """The attempts at one operation, by whoever holds its lease."""

    def __init__(self, operation: Operation, report: Callable[[Progress], None] = lambda progress: None) -> None:
        self.operation = operation
        self.lease = Lease(operation, report)
        self._is_resend = operation.sent_at is not None

    async def run(self, authorized: AuthorizedCall | None = None, state: ObjectState | None = None) -> None:
        """An allowed write passes the rights and the object that were just read for it, to save reading them again."""
        try:
            work = following.look(self.operation) if self.operation.job else self._attempts(authorized, state)
            await self.lease.keep_during(work)
        except NoLongerValid as invalid:
            with suppress(LeaseLost):
                status = Status.UNKNOWN if self._is_resend else invalid.status
                await in_database(store.finish, self.operation, status, invalid.detail)
        except LeaseLost:
            logger.info("Operation %s was taken over or cancelled before it was sent.", self.operation.pk)

    async def _attempts(self, authorized: AuthorizedCall | None, state: ObjectState | None) -> None:
        while True:
            attempt = Attempt(self.operation, self.lease, authorized or await authorize(self.operation), state)
            reply = await attempt.make()
            if not (self.operation.is_open and self.operation.lease):
                # An atomic tool has committed its own outcome.
                return
            may_resend = attempt.authorized.tool.connector.may_resend
            pause = await settling.settle(self.operation, reply, is_resend=self._is_resend, may_resend=may_resend)
            if pause is None:
                return
            await asyncio.sleep(pause)
            authorized = state = None

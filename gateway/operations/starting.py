"""Beginning an operation. The work belongs to the process, so a host that disconnects cannot stop it half way."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from catalog.policy.rules import Verdict
from foundation.concurrency.loops import BackgroundTasks
from foundation.concurrency.threads import in_database
from gateway.calls.call import Call
from gateway.limits.permits import Permit
from gateway.models import Operation
from gateway.operations import creation, repeats, transitions, watching
from gateway.operations.authorization import AuthorizedCall
from gateway.operations.execution import Run
from gateway.operations.versions import ObjectState
from gateway.operations.watching import OperationView

logger = logging.getLogger(__name__)
T = TypeVar("T")

_RIGHTS_SECONDS = 1
_under_way = BackgroundTasks("writes")


async def operate(
    call: Call, authorized: AuthorizedCall, verdict: Verdict, *, deadline: float, permit: Permit
) -> OperationView:
    operation, state = creation.draft(call, authorized, verdict), None
    if authorized.tool.versioning and verdict.rule.then != "deny":
        state = await creation.bind_version(operation, call, authorized)
        # A revocation cancels what its host has asked for, and during that read there was nothing to cancel yet.
        if call.authenticate:
            await call.authenticate()

    async def begin() -> Operation:
        await creation.open_operation(operation, call, authorized, verdict, state)
        return (
            await _run(Run(operation, call.report), authorized, state, deadline, permit)
            if operation.lease
            else operation
        )

    try:
        now: OperationView | None = OperationView(await asyncio.shield(_detached(begin(), permit)))
    except creation.KeyTaken:
        now = await repeats.earlier(call, authorized.tool)
    assert now is not None
    # After a slow write, the caller's rights may no longer be those that they came with.
    if time.perf_counter() - call.started > _RIGHTS_SECONDS and not now.replayed:
        now = await in_database(watching.get_status, call.principal, now.operation.pk)
    return await watching.wait(call.principal, now, deadline - time.monotonic())


async def _run(
    run: Run, authorized: AuthorizedCall, state: ObjectState | None, deadline: float, permit: Permit
) -> Operation:
    """Until it is done, it has a question, or the caller's time is up."""
    sending = _detached(run.run(authorized, state), permit)
    sending.add_done_callback(_report_failure)
    asked = asyncio.ensure_future(run.lease.has_asked.wait())
    try:
        await asyncio.wait([sending, asked], timeout=max(0, deadline - time.monotonic()), return_when="FIRST_COMPLETED")
    finally:
        asked.cancel()
    if sending.done() and not sending.exception() and not run.operation.is_open:
        return run.operation
    # The copy in memory may hold changes that are not committed, or lack those of others.
    return await in_database(transitions.operations().get, pk=run.operation.pk)


def _detached(work: Coroutine[Any, Any, T], permit: Permit) -> asyncio.Task[T]:
    task = _under_way.start(work)
    permit.keep_for(task)
    return task


def _report_failure(sending: asyncio.Task[None]) -> None:
    if not sending.cancelled() and (error := sending.exception()):
        logger.error("A write broke off. A worker takes it up when its lease runs out.", exc_info=error)

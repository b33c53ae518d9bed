"""Beginning an operation. The work belongs to the process, so a host that disconnects cannot stop it half way."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from catalog.rules import Verdict
from foundation.loops import Errands
from foundation.threads import in_database
from gateway import lifecycle, repeats, requests, standing
from gateway.binding import Clearance
from gateway.calls import Call
from gateway.execution import Run
from gateway.limits import Place
from gateway.models import Operation
from gateway.standing import Standing
from gateway.versions import ObjectState

logger = logging.getLogger(__name__)
T = TypeVar("T")

_RIGHTS_SECONDS = 1
_under_way = Errands("writes")


async def operate(call: Call, clearance: Clearance, verdict: Verdict, *, deadline: float, place: Place) -> Standing:
    operation, state = requests.draft(call, clearance, verdict), None
    if clearance.tool.versioning and verdict.rule.then != "deny":
        state = await requests.bind_version(operation, call, clearance)
        # A revocation cancels what its host has asked for, and during that read there was nothing to cancel yet.
        if call.authenticate:
            await call.authenticate()

    async def begin() -> Operation:
        await requests.open_operation(operation, call, clearance, verdict, state)
        return (
            await _run(Run(operation, call.report), clearance, state, deadline, place) if operation.lease else operation
        )

    try:
        now: Standing | None = Standing(await asyncio.shield(_detached(begin(), place)))
    except requests.KeyTaken:
        now = await repeats.earlier(call, clearance.tool)
    assert now is not None
    # After a slow write, the caller's rights may no longer be those that they came with.
    if time.perf_counter() - call.started > _RIGHTS_SECONDS and not now.replayed:
        now = await in_database(standing.look, call.principal, now.operation.pk)
    return await standing.wait(call.principal, now, deadline - time.monotonic())


async def _run(run: Run, clearance: Clearance, state: ObjectState | None, deadline: float, place: Place) -> Operation:
    """Until it is done, it has a question, or the caller's time is up."""
    sending = _detached(run.run(clearance, state), place)
    sending.add_done_callback(_report_failure)
    asked = asyncio.ensure_future(run.lease.has_asked.wait())
    try:
        await asyncio.wait([sending, asked], timeout=max(0, deadline - time.monotonic()), return_when="FIRST_COMPLETED")
    finally:
        asked.cancel()
    if sending.done() and not sending.exception() and not run.operation.is_open:
        return run.operation
    # The copy in memory may hold changes that are not committed, or lack those of others.
    return await in_database(lifecycle.operations().get, pk=run.operation.pk)


def _detached(work: Coroutine[Any, Any, T], place: Place) -> asyncio.Task[T]:
    task = _under_way.start(work)
    place.keep_for(task)
    return task


def _report_failure(sending: asyncio.Task[None]) -> None:
    if not sending.cancelled() and (error := sending.exception()):
        logger.error("A write broke off. A worker takes it up when its lease runs out.", exc_info=error)

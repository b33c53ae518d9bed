"""Beginning an operation. The work belongs to the process, so a host that disconnects cannot stop it half way."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from catalog.rules import Verdict
from foundation.loops import Errands
from foundation.threads import in_database
from gateway import lifecycle, requests, standing
from gateway.binding import Clearance
from gateway.calls import Call
from gateway.execution import Run
from gateway.limits import Place
from gateway.models import Operation
from gateway.standing import Standing

logger = logging.getLogger(__name__)
T = TypeVar("T")

_under_way = Errands("writes")


async def operate(call: Call, clearance: Clearance, verdict: Verdict, *, deadline: float, place: Place) -> Standing:
    operation = requests.draft(call, clearance, verdict)
    try:
        begun = _detached(_begin(operation, call, clearance, verdict, deadline, place), place)
        now: Standing | None = Standing(await asyncio.shield(begun))
    except requests.KeyTaken:
        now = await requests.replay(call)
    assert now is not None
    return await standing.wait(call.principal, now, deadline - time.monotonic())


async def _begin(
    operation: Operation, call: Call, clearance: Clearance, verdict: Verdict, deadline: float, place: Place
) -> Operation:
    await requests.open_operation(operation, call, clearance, verdict)
    if operation.lease:
        sending = _detached(Run(operation, call.report).start(clearance), place)
        sending.add_done_callback(_report_failure)
        # Most writes are done by then. For the rest the caller polls, and so also sees any question that they ask.
        await asyncio.wait([sending], timeout=min(1, max(0, deadline - time.monotonic())))
        if not sending.done() or sending.exception():
            # The copy in memory may hold changes that are not committed.
            return await in_database(lifecycle.operations().get, pk=operation.pk)
    return operation


def _detached(work: Coroutine[Any, Any, T], place: Place) -> asyncio.Task[T]:
    task = _under_way.start(work)
    place.keep_for(task)
    return task


def _report_failure(sending: asyncio.Task[None]) -> None:
    if not sending.cancelled() and (error := sending.exception()):
        logger.error("A write broke off. A worker takes it up when its lease runs out.", exc_info=error)

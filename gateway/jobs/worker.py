"""The worker. Any number may run: each job is claimed in the database before anything is done."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.db import Error as DatabaseError
from django.db.models import QuerySet

from approvals import escalation
from approvals.notifications import outbox
from foundation.concurrency import stopping
from foundation.concurrency.threads import in_database, in_thread
from foundation.scope import all_tenants, tenant_scope
from gateway.operations import claims, execution, leases
from gateway.upstream import drift

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

_BREATHER_SECONDS = 0.05
_MAX_JOBS = 200
# So that one tenant's slow service cannot take every slot.
_MAX_JOBS_PER_TENANT = 20
_job_threads = ThreadPoolExecutor(2, thread_name_prefix="periodic")


class Queue:
    def __init__(
        self, due: Callable[[], QuerySet[Any]], handle: Callable[[Any], Awaitable[None]], every_seconds: float = 0
    ) -> None:
        self._due, self._handle, self._every_seconds = due, handle, every_seconds
        self._next_look = 0.0
        self.jobs: dict[tuple[str, UUID], asyncio.Task[None]] = {}

    async def start_due_jobs(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + self._every_seconds
        idle = {operation.pk for operation in list(leases.asking)}
        load = Counter(tenant for tenant, key in self.jobs if key not in idle)
        busy = [tenant for tenant, count in load.items() if count >= _MAX_JOBS_PER_TENANT]
        for tenant, key in await in_database(self._find, busy):
            if (tenant, key) not in self.jobs and load[tenant] < _MAX_JOBS_PER_TENANT and load.total() < _MAX_JOBS:
                load[tenant] += 1
                self.jobs[tenant, key] = asyncio.create_task(self._run(tenant, key))

    def _find(self, busy: list[str]) -> list[tuple[str, UUID]]:
        with all_tenants():
            due = self._due().exclude(tenant_id__in=busy).order_by("due_at")
            return list(due.values_list("tenant_id", "pk")[:_MAX_JOBS])

    async def _run(self, tenant: str, key: UUID) -> None:
        try:
            with tenant_scope(tenant):
                await self._handle(key)
        except Exception:
            logger.exception("The job for %s failed. It comes due again.", key)
            await asyncio.sleep(1)
        finally:
            del self.jobs[tenant, key]


class PeriodicJob(NamedTuple):
    """Housekeeping. It must be safe for several workers to do at once. If it returns True, there is more to do."""

    do: Callable[[], bool | None]
    every_seconds: float = 600


class Worker:
    def __init__(self, periodic_jobs: Sequence[PeriodicJob] = (), more_queues: Sequence[Queue] = ()) -> None:
        self._queues = [
            Queue(claims.due, execution.process_due),
            Queue(outbox.due, outbox.deliver),
            Queue(escalation.due, escalation.process_due, every_seconds=1),
            Queue(drift.due, drift.process_due, every_seconds=2),
            *more_queues,
        ]
        self._periodic_jobs = periodic_jobs
        self._stopping = asyncio.Event()

    @property
    def jobs(self) -> list[asyncio.Task[None]]:
        return [job for queue in self._queues for job in queue.jobs.values()]

    async def start_due_jobs(self) -> None:
        for queue in () if stopping.has_begun() else self._queues:
            await queue.start_due_jobs()

    async def run(self) -> None:
        """Take jobs until `stop`. Those under way are left to finish."""
        await asyncio.gather(
            self._repeat(self.start_due_jobs, _POLL_SECONDS),
            *(self._repeat(partial(in_thread, _job_threads, do), seconds) for do, seconds in self._periodic_jobs),
        )

    async def _repeat(self, work: Callable[[], Awaitable[bool | None]], seconds: float) -> None:
        while not self._stopping.is_set():
            try:
                pause = _BREATHER_SECONDS if await work() else seconds
            except DatabaseError as error:
                logger.warning("The worker cannot use the database: %s", error)
                pause = max(1, seconds)
            except Exception:
                logger.exception("The worker's round failed.")
                pause = max(1, seconds)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)

    def stop(self) -> None:
        self._stopping.set()

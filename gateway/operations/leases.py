"""Holding an operation while it runs: keeping its lease, and passing on its progress and its questions."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import OperationalError
from django.utils import timezone

from connectors.base import Progress
from foundation.concurrency.threads import in_database
from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON
from gateway.models import Operation
from gateway.operations import transitions

ANSWER_WITHIN = timedelta(hours=1)
MAX_OPEN_QUESTIONS = 3
_HEARTBEAT_SECONDS = 1.0
_ANSWER_POLL_SECONDS = 0.3
# The calls in this process that are held open until their requester answers.
asking: list[Operation] = []


class Lease:
    def __init__(self, operation: Operation, listener: Callable[[Progress], None]) -> None:
        self._operation, self._listener = operation, listener
        self._progress = operation.progress
        self.has_asked = asyncio.Event()

    async def keep_during(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        lease, is_write = self._operation.lease, self._operation.is_write
        stored, renewed_at = self._progress, time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS))[0]:
                # A read looks each time, to learn that it was cancelled. Hundreds of writes must not load the database.
                if (
                    is_write
                    and stored == self._progress
                    and time.monotonic() - renewed_at < transitions.LEASE.seconds / 4
                ):
                    continue
                with suppress(OperationalError):
                    stored = self._progress
                    # A write is left to finish: its lease is checked before it is sent, and its reply is evidence.
                    if not await in_database(self._renew, lease) and not is_write:
                        return
                    renewed_at = time.monotonic()
            task.result()
        finally:
            task.cancel()

    def _renew(self, lease: UUID | None) -> bool:
        now = timezone.now()
        held = Operation.objects.filter(pk=self._operation.pk, lease=lease)
        return bool(held.update(due_at=now + transitions.LEASE, progress=self._progress, updated_at=now))

    def report(self, progress: Progress) -> None:
        amount = f"{progress.done:g}" + (f" of {progress.total:g}" if progress.total else "")
        self._progress = shorten(visible(f"{progress.message} ({amount})" if progress.message else amount), 500)
        self._listener(progress)

    async def ask(self, key: str, question: JSON) -> JSON:
        """Wait for an answer with the lease held, for a service that asks in the middle of a call."""
        # Each holds a connection or a process, so one absent person must not be able to hold them all.
        if sum(other.actor_id == self._operation.actor_id for other in list(asking)) >= MAX_OPEN_QUESTIONS:
            return {"action": "cancel"}
        asking.append(self._operation)
        try:
            return await self._answer_to(key, question)
        finally:
            asking.remove(self._operation)

    async def _answer_to(self, key: str, question: JSON) -> JSON:
        deadline = timezone.now() + ANSWER_WITHIN
        await in_database(self._post_question, key, question)
        self.has_asked.set()
        stored = Operation.objects.values_list("answers", flat=True)
        while timezone.now() < deadline:
            await asyncio.sleep(_ANSWER_POLL_SECONDS)
            if answer := (await in_database(stored.get, pk=self._operation.pk) or {}).get(key):
                return dict(answer)
        return {"action": "cancel"}

    def _post_question(self, key: str, question: JSON) -> None:
        with transitions.locked(self._operation.pk) as stored:
            transitions.update(self._operation, questions=stored.questions | {key: question})
            transitions.record(self._operation, "operation.asked", questions=[key])

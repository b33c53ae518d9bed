"""Running a leased operation: recheck, commit the intent, send, record what came of it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from datetime import timedelta
from uuid import UUID

from django.db import OperationalError, transaction
from django.utils import timezone

from approvals.models import Approval
from catalog.tools import IF_MATCH
from connectors.base import Invocation, Outcome, Progress, Reply
from connectors.python.connector import PythonConnector
from foundation import tracing
from foundation.jsontext import JSON
from foundation.problems import Refused
from foundation.text import scrub, shorten, visible
from foundation.threads import FairThreads, in_database, in_thread
from gateway import claims, lifecycle, limits
from gateway.binding import Clearance, Lapsed, recheck
from gateway.lifecycle import Overtaken
from gateway.models import Operation, Status
from gateway.versions import ReaderDown, read_object

logger = logging.getLogger(__name__)

ANSWER_WITHIN = timedelta(hours=1)
MAX_OPEN_QUESTIONS = 3
_HEARTBEAT_SECONDS = 1.0
_ANSWER_POLL_SECONDS = 0.3
_ROOM_POLL_SECONDS = 0.5
# Few, because each holds a database connection.
_atomic_threads = FairThreads(4, "atomic")
# The calls in this process that are held open until their requester answers.
asking: list[Operation] = []


async def attend(operation_id: UUID) -> None:
    """Do whatever a due operation needs."""
    due = await in_database(Operation.objects.select_related("tenant", "approval").get, pk=operation_id)
    may_run = due.approval is None or due.approval.status != Approval.Status.PENDING
    place = await limits.admit_run(due.tenant, due.actor_id, due.tool) if may_run else None
    if may_run and place is None:
        return await asyncio.sleep(_ROOM_POLL_SECONDS)
    with place or nullcontext():
        if operation := await in_database(claims.claim, operation_id):
            with tracing.span(f"run {operation.tool}", operation.traceparent, operation.tenant_id):
                await Run(operation).resume()
    return None


class Run:
    """One attempt at one operation, by whoever holds its lease."""

    def __init__(self, operation: Operation, report: Callable[[Progress], None] = lambda progress: None) -> None:
        self.operation = operation
        self._listener = report
        self._secrets: list[str] = []
        self._progress = operation.progress
        # An earlier attempt may already have had the effect, so now only a success proves anything.
        self._is_resend = False

    async def start(self, clearance: Clearance) -> None:
        """Send a call that was cleared, recorded and leased a moment ago."""
        await self._while_leased(self._send(clearance, cleared=True))

    async def resume(self) -> None:
        self._is_resend = self.operation.sent_at is not None
        await self._while_leased(self._check_and_send())

    async def _while_leased(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        lease = self.operation.lease
        try:
            while not (await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS))[0]:
                with suppress(OperationalError):
                    # A write is left to finish: its lease is checked before it is sent, and its reply is evidence.
                    if not await in_database(self._renew, lease) and not self.operation.is_write:
                        return
            task.result()
        except Lapsed as lapse:
            with suppress(Overtaken):
                status = Status.UNKNOWN if self._is_resend else Status.STALE
                await in_database(lifecycle.finish, self.operation, status, lapse.detail)
        except Overtaken:
            logger.info("Operation %s was taken over or cancelled before it was sent.", self.operation.pk)
        finally:
            task.cancel()

    def _renew(self, lease: UUID | None) -> bool:
        now = timezone.now()
        held = Operation.objects.filter(pk=self.operation.pk, lease=lease)
        return bool(held.update(due_at=now + lifecycle.LEASE, progress=self._progress, updated_at=now))

    def _report(self, progress: Progress) -> None:
        message = scrub(progress.message, self._secrets)
        amount = f"{progress.done:g}" + (f" of {progress.total:g}" if progress.total else "")
        self._progress = shorten(visible(f"{message} ({amount})" if message else amount), 500)
        self._listener(Progress(progress.done, progress.total, message))

    async def _check_and_send(self) -> None:
        operation = self.operation
        clearance = await in_database(recheck, operation)
        # After a send that may have worked, a new version proves nothing: the change may be our own.
        if operation.object_version is not None and not self._is_resend:
            arguments = clearance.tool.own_arguments(operation.arguments)
            try:
                state = await read_object(clearance, arguments, operation.traceparent)
            except ReaderDown as outage:
                return await in_database(self._wait_for_reader, str(outage))
            except Refused as refusal:
                raise Lapsed(Status.STALE, str(refusal)) from None
            if state.version != operation.object_version:
                change = f"from version {operation.object_version} to {state.version}"
                raise Lapsed(Status.STALE, f"The object changed after the request, {change}.")
        return await self._send(clearance, cleared=False)

    async def _send(self, clearance: Clearance, *, cleared: bool) -> None:
        tool = clearance.tool
        invocation = self._invocation(clearance)
        if tool.is_atomic and isinstance(tool.connector, PythonConnector):
            return await in_thread(_atomic_threads, self._run_atomically, tool.connector, invocation, cleared)
        if not cleared:
            await in_database(self._commit_intent)
        reply = (await tool.connector.call(invocation)).without(self._secrets)
        # The reply exists only in this process, so it is worth waiting out a database restart.
        unsettled = dict(vars(self.operation))
        for pause in (1, 2, 4, 8):
            try:
                return await self._settle(reply, tool.connector.may_resend)
            except OperationalError:
                vars(self.operation).update(unsettled)
                await asyncio.sleep(pause)
        return await self._settle(reply, tool.connector.may_resend)

    def _invocation(self, clearance: Clearance) -> Invocation:
        operation, tool = self.operation, clearance.tool
        arguments = tool.own_arguments(operation.arguments)
        self._secrets = tool.secrets_in(arguments)
        if tool.send_version_as not in (None, IF_MATCH):
            arguments[str(tool.send_version_as)] = operation.object_version
        return Invocation(
            clearance.actor,
            arguments,
            operation.traceparent,
            idempotency_key=str(operation.pk) if operation.is_write else "",
            version=operation.object_version,
            if_match=tool.send_version_as == IF_MATCH,
            answers=operation.answers or {},
            report=self._report,
            # A host without forms answers on the operation's page.
            ask_modes=("form",),
            ask=self._ask,
        )

    async def _ask(self, key: str, question: JSON) -> JSON:
        """Wait for an answer with the lease held, for a service that asks in the middle of a call."""
        # Each holds a connection or a process, so one absent person must not be able to hold them all.
        if sum(other.actor_id == self.operation.actor_id for other in list(asking)) >= MAX_OPEN_QUESTIONS:
            return {"action": "cancel"}
        asking.append(self.operation)
        try:
            return await self._answer_to(key, question)
        finally:
            asking.remove(self.operation)

    async def _answer_to(self, key: str, question: JSON) -> JSON:
        deadline = timezone.now() + ANSWER_WITHIN
        await in_database(self._post_question, key, scrub(question, self._secrets))
        while timezone.now() < deadline:
            await asyncio.sleep(_ANSWER_POLL_SECONDS)
            if answer := (
                await in_database(Operation.objects.values_list("answers", flat=True).get, pk=self.operation.pk) or {}
            ).get(key):
                return dict(answer)
        return {"action": "cancel"}

    def _post_question(self, key: str, question: JSON) -> None:
        with lifecycle.locked(self.operation.pk) as stored:
            lifecycle.update(self.operation, questions=stored.questions | {key: question})
            lifecycle.record(self.operation, "operation.asked", questions=[key])

    def _commit_intent(self) -> None:
        now = timezone.now()
        with transaction.atomic():
            sent_at = self.operation.sent_at or (now if self.operation.is_write else None)
            lifecycle.update(self.operation, sent_at=sent_at, due_at=now + lifecycle.LEASE)
            self._record_start()

    def _record_start(self) -> None:
        # In this order. The event waits for any edit that is being recorded, so the check then sees that edit.
        lifecycle.record(self.operation, "operation.started", attempt=self.operation.attempts)
        recheck(self.operation)

    def _run_atomically(self, connector: PythonConnector, invocation: Invocation, cleared: bool) -> None:
        with transaction.atomic():
            # This locks the row, so the lease cannot be taken over while the tool runs.
            lifecycle.update(self.operation, due_at=timezone.now() + lifecycle.LEASE)
            if not cleared:
                self._record_start()
            reply = connector.call_in_transaction(invocation).without(self._secrets)
            if reply.outcome == Outcome.ASKING:
                self._wait_for_answers(reply)
            else:
                lifecycle.finish(self.operation, reply.outcome.value, reply.reason, reply=reply)

    async def _settle(self, reply: Reply, may_resend: bool) -> None:
        operation, outcome = self.operation, reply.outcome
        if self._is_resend and outcome != Outcome.SUCCEEDED:
            outcome = Outcome.UNKNOWN
        elif outcome == Outcome.UNKNOWN and not operation.is_write:
            outcome = Outcome.FAILED
        try:
            if outcome == Outcome.ASKING:
                await in_database(self._wait_for_answers, reply)
            elif outcome == Outcome.UNKNOWN and may_resend and operation.attempts < claims.MAX_ATTEMPTS:
                await in_database(self._try_later, reply.reason)
            else:
                await lifecycle.finish_leased(operation, outcome.value, reply)
        except Overtaken:
            await in_database(self._note_late, reply)

    def _note_late(self, reply: Reply) -> None:
        """The lease ran out first. The outcome stays as it is, but whoever reconciles it should know of this reply."""
        self.operation.refresh_from_db()
        lifecycle.record(self.operation, "operation.late_reply", reply=reply.outcome.value, reason=reply.reason)

    def _wait_for_answers(self, reply: Reply) -> None:
        with transaction.atomic():
            waiting = {"lease": None, "sent_at": None, "attempts": 0, "due_at": timezone.now() + ANSWER_WITHIN}
            lifecycle.update(self.operation, questions=reply.questions, **waiting)
            lifecycle.record(self.operation, "operation.asked", questions=list(reply.questions))

    def _wait_for_reader(self, why: str) -> None:
        """An approval is too dear to lose to a short outage, so this goes on until the approval expires."""
        operation = self.operation
        if operation.approval is None:
            return self._try_later(why)
        now = timezone.now()
        pause = min(max((now - operation.created_at) / 10, timedelta(seconds=1)), timedelta(seconds=30))
        later = {"lease": None, "due_at": now + pause, "attempts": operation.attempts - 1}
        return lifecycle.update(operation, detail=visible(why), **later)

    def _try_later(self, why: str) -> None:
        pause = timedelta(seconds=2 ** (self.operation.attempts - 1) / 2)
        lifecycle.update(self.operation, lease=None, questions={}, due_at=timezone.now() + pause, detail=visible(why))

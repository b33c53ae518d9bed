"""What becomes of a leased operation after an attempt: it ends, it waits for an answer, or it goes again."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from django.db import OperationalError, transaction
from django.utils import timezone

from connectors.base import Outcome, Reply
from foundation.concurrency.threads import in_database
from foundation.text.display import visible
from foundation.text.jsontext import JSON
from gateway.models import Operation, Status
from gateway.operations import claims, transitions
from gateway.operations.leases import ANSWER_WITHIN
from gateway.operations.transitions import LeaseLost

_LONGEST_PAUSE = 30
# For an operation that has no approval to keep. Its caller can simply ask again.
_MOST_POSTPONEMENTS = 3


async def settle(operation: Operation, reply: Reply, *, is_resend: bool, may_resend: bool) -> float | None:
    """Returns how many seconds to wait, if the holder of the lease is to try again itself."""
    # The reply exists only in this process, so it is worth waiting out a database restart.
    unsettled = dict(vars(operation))
    for pause in (1, 2, 4, 8, None):
        try:
            return await _settle(operation, reply, is_resend, may_resend)
        except LeaseLost:
            if operation.sent_at:
                await in_database(_note_late, operation, reply)
            break
        except OperationalError:
            if pause is None:
                raise
            vars(operation).update(unsettled)
            await asyncio.sleep(pause)
    return None


async def _settle(operation: Operation, reply: Reply, is_resend: bool, may_resend: bool) -> float | None:
    if is_resend and not reply.is_good:
        # An earlier attempt may already have had the effect, so now only a success proves anything.
        reply = replace(reply, outcome=Outcome.UNKNOWN, reported_error=False)
    elif reply.outcome == Outcome.UNKNOWN and not operation.is_write:
        reply = replace(reply, outcome=Outcome.FAILED)
    is_final_word = reply.reported_error and not reply.transient
    if (
        reply.outcome == Outcome.UNKNOWN
        and may_resend
        and not is_final_word
        and operation.attempts < claims.MAX_ATTEMPTS
    ):
        await in_database(_resend_later, operation, reply.reason)
    elif reply.outcome == Outcome.ASKING or (
        reply.outcome == Outcome.FAILED and reply.questions and operation.approval
    ):
        await in_database(wait_for_answers, operation, reply)
    elif reply.outcome == Outcome.FAILED and (seconds := _pause_before_retry(operation, reply)) is not None:
        return await _retry_later(operation, reply, seconds)
    else:
        await transitions.finish_leased(operation, reply.outcome.value, reply)
    return None


async def _retry_later(operation: Operation, reply: Reply, seconds: float) -> float | None:
    if (
        operation.approval
        and (reply.retry_after or 0) > (operation.approval.expires_at - timezone.now()).total_seconds()
    ):
        reason = f"{reply.reason} It asks for a wait of {seconds:.0f} s, which is longer than the approval lasts."
        await transitions.finish_leased(operation, Status.EXPIRED, replace(reply, reason=reason))
        return None
    await in_database(_postpone, operation, reply.reason, seconds)
    return None if operation.approval else seconds


def _pause_before_retry(operation: Operation, reply: Reply) -> float | None:
    """None if it is not to go again."""
    # A token that was renewed for the last attempt and is refused again will not get better.
    if not reply.may_retry or (reply.unauthorized and operation.detail == reply.reason):
        return None
    backoff = min(1.5 ** min(operation.postponements, 20) - 1, _LONGEST_PAUSE)
    seconds = max(1 if reply.retry_after is None else reply.retry_after, backoff)
    if operation.approval:
        return seconds
    is_brief = reply.retry_after is not None and seconds <= _LONGEST_PAUSE
    return seconds if is_brief and operation.postponements < _MOST_POSTPONEMENTS else None


@transaction.atomic
def _postpone(operation: Operation, why: str, seconds: float) -> None:
    """The intent is taken back, so that a crash while it waits leaves no doubt."""
    is_news = operation.sent_at or operation.detail != visible(why)
    changes: JSON = {"detail": visible(why), "sent_at": None, "postponements": operation.postponements + 1}
    if operation.approval:
        due_at = min(timezone.now() + timedelta(seconds=seconds), operation.approval.expires_at)
        changes |= {"lease": None, "due_at": due_at, "attempts": operation.attempts - 1}
    transitions.update(operation, **changes)
    if is_news:
        transitions.record(operation, "operation.postponed")


@transaction.atomic
def wait_for_answers(operation: Operation, reply: Reply) -> None:
    waiting = {"lease": None, "sent_at": None, "attempts": 0, "due_at": timezone.now() + ANSWER_WITHIN}
    transitions.update(operation, questions=reply.questions, **waiting)
    transitions.record(operation, "operation.asked", questions=list(reply.questions))


def _resend_later(operation: Operation, why: str) -> None:
    pause = timedelta(seconds=2 ** (operation.attempts - 1) / 2)
    transitions.update(operation, lease=None, questions={}, due_at=timezone.now() + pause, detail=visible(why))


def _note_late(operation: Operation, reply: Reply) -> None:
    """The lease ran out first. The outcome stays as it is, but whoever reconciles it should know of this reply."""
    with transitions.locked(operation.pk) as stored:
        if stored.status == Outcome.UNKNOWN and not stored.result:
            transitions.update(stored, result={"content": reply.content, "data": None})
        transitions.record(stored, "operation.late_reply", reply=reply.outcome.value, reason=reply.reason)

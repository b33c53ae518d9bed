"""Watching a request that takes a while: for its client to leave, and for its token to stop working."""

import asyncio
import contextvars
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from django.db import Error as DatabaseError

from access import bearers
from foundation.concurrency import stopping
from foundation.concurrency.loops import PerLoop

RECHECK_SECONDS = 1
KEEP_ALIVE = b": keep-alive\n\n"
_RECHECKS_PER_KEEP_ALIVE = 15
# A request is watched only after this delay. Most are answered sooner.
_UNWATCHED_SECONDS = 0.1
_NOT_SEEN = object()


class Disconnected(Exception):
    pass


class Watch:
    """Runs beside a request: sends what goes ahead of the response, and stops the work if it must not go on."""

    # Why the work was cancelled.
    reason: Exception | None = None
    _task: asyncio.Task[None] | None = None
    _stirred: asyncio.Event | None = None
    _is_over = _must_recheck = False
    _token_state: object = _NOT_SEEN
    _ticks = 0

    def __init__(
        self,
        receive: Callable[[], Awaitable[Any]],
        stream: Callable[[bytes], Awaitable[None]],
        recheck: Callable[[], Awaitable[object]],
        authorization: str,
    ) -> None:
        self._receive, self._stream, self._recheck, self.authorization = receive, stream, recheck, authorization
        self.worker: Any = asyncio.current_task()
        self.ahead: deque[bytes] = deque()
        self._patrol = _patrols.get()
        self._patrol.add(self)

    def wake(self, *_: object) -> None:
        if self._stirred:
            self._stirred.set()
        elif not self._is_over:
            self._stirred = asyncio.Event()
            self._task = self.worker.get_loop().create_task(self._run(self._stirred))
            self._patrol.follow(self)

    def tick(self, token_state: object) -> None:
        """The token is checked in full only if something about it has changed."""
        self._must_recheck |= token_state != self._token_state or stopping.has_begun()
        self._token_state, self._ticks = token_state, self._ticks + 1
        if self._ticks % _RECHECKS_PER_KEEP_ALIVE == 0:
            self.ahead.append(KEEP_ALIVE)
        if self._must_recheck or self.ahead:
            self.wake()

    async def end(self) -> None:
        """What was sent ahead still goes out before the response."""
        self._is_over = True
        self._patrol.remove(self)
        if self._task:
            self.wake()
            await self._task
        while self.ahead and not self.reason:
            await self._stream(self.ahead.popleft())

    async def _run(self, stirred: asyncio.Event) -> None:
        gone = asyncio.ensure_future(self._receive())
        gone.add_done_callback(self.wake)
        try:
            while not self._is_over:
                if gone.done():
                    raise Disconnected
                if self._must_recheck:
                    self._must_recheck = False
                    await self._recheck()
                elif self.ahead:
                    await self._stream(self.ahead.popleft())
                else:
                    await stirred.wait()
                    stirred.clear()
        except Exception as error:
            self.reason = error
            if not self._is_over:
                self.worker.cancel()
        finally:
            gone.cancel()


class _Patrol:
    """One timer and one query a second for all of an event loop's requests."""

    def __init__(self) -> None:
        # With the time at which each began.
        self._new: dict[Watch, float] = {}
        self._followed: set[Watch] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._rechecking: asyncio.Task[None] | None = None

    def add(self, watch: Watch) -> None:
        self._new[watch] = time.monotonic()
        if self._timer is None:
            self._wake_slow_ones()

    def remove(self, watch: Watch) -> None:
        self._new.pop(watch, None)
        self._followed.discard(watch)

    def follow(self, watch: Watch) -> None:
        self._new.pop(watch, None)
        self._followed.add(watch)
        if self._rechecking is None or self._rechecking.done():
            self._rechecking = asyncio.create_task(self._recheck_tokens(), context=contextvars.Context())

    def _wake_slow_ones(self) -> None:
        slow, self._timer = time.monotonic() - _UNWATCHED_SECONDS, None
        for watch in [watch for watch, began in self._new.items() if began <= slow]:
            watch.wake()
        if self._new:
            later = asyncio.get_running_loop().call_later
            self._timer = later(_UNWATCHED_SECONDS / 2, self._wake_slow_ones, context=contextvars.Context())

    async def _recheck_tokens(self) -> None:
        while self._followed:
            await asyncio.sleep(RECHECK_SECONDS)
            watches = list(self._followed)
            try:
                states = await bearers.states_of([watch.authorization for watch in watches])
            except DatabaseError:
                # Each request then checks for itself, and ends if it cannot.
                states = [object()] * len(watches)
            for watch, state in zip(watches, states, strict=True):
                watch.tick(state)

    async def close(self) -> None:
        for pending in (self._timer, self._rechecking):
            if pending:
                pending.cancel()


_patrols = PerLoop(_Patrol, _Patrol.close)

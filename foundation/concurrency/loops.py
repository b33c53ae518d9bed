"""Connections belong to the event loop that opened them, and a process may run more than one loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from foundation.concurrency import stopping

T = TypeVar("T")
R = TypeVar("R")
_all: list["PerLoop[Any]"] = []


class PerLoop(Generic[T]):
    """One value for each loop, made on first use. So nothing needs a start-up event."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[object]] | None = None) -> None:
        self._make, self._close = make, close
        self._values: WeakKeyDictionary[asyncio.AbstractEventLoop, T] = WeakKeyDictionary()
        self._latest: tuple[object, Any] = None, None
        _all.append(self)

    def get(self) -> T:
        loop, (latest, value) = asyncio.get_running_loop(), self._latest
        if loop is not latest:
            if (value := self._values.get(loop)) is None:
                value = self._values[loop] = self._make()
            self._latest = loop, value
        return value  # type: ignore[no-any-return]

    async def close(self) -> None:
        if (value := self._values.get(asyncio.get_running_loop())) is not None:
            if self._close:
                await self._close(value)
            self._values.pop(asyncio.get_running_loop(), None)
            self._latest = None, None


class BackgroundTasks(PerLoop[set[asyncio.Task[Any]]]):
    """Tasks that go on when whoever started them has gone, and that a loop finishes before it ends."""

    def __init__(self, what: str) -> None:
        super().__init__(set, partial(stopping.let_finish, what=what))

    def start(self, work: Coroutine[Any, Any, R], context: Context | None = None) -> asyncio.Task[R]:
        tasks, task = self.get(), asyncio.create_task(work, context=context)
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        return task


async def wind_down() -> None:
    """Call this before a loop ends. Background tasks finish first, from the highest layer down."""
    background = [holder for holder in reversed(_all) if isinstance(holder, BackgroundTasks)]
    for holder in (*background, *_all):
        await holder.close()

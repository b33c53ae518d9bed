"""Connections belong to the event loop that opened them, and a process may run more than one loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
_all: list["PerLoop[Any]"] = []


class PerLoop(Generic[T]):
    """One value for each loop, made on first use. So nothing needs a start-up event."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> None:
        self._make, self._close = make, close
        self._values: WeakKeyDictionary[asyncio.AbstractEventLoop, T] = WeakKeyDictionary()
        _all.append(self)

    def get(self) -> T:
        loop = asyncio.get_running_loop()
        if (value := self._values.get(loop)) is None:
            value = self._values[loop] = self._make()
        return value

    async def close(self) -> None:
        if (value := self._values.get(asyncio.get_running_loop())) is not None:
            await self._close(value)
            self._values.pop(asyncio.get_running_loop(), None)


async def wind_down() -> None:
    """Call this before a loop ends. Higher layers are imported later, so they finish before what they use closes."""
    for holder in reversed(_all):
        await holder.close()

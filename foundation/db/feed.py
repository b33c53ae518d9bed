"""The change feed: the one way to wait for something in the database to change.

Each event loop polls once for all of its listeners, so instances share nothing but the database. A wake-up says only
that something may have changed. Start listening first, then look, then wait: in that order no change is missed.
"""

import asyncio
import contextvars
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from django.db import Error as DatabaseError

from foundation.concurrency.loops import PerLoop
from foundation.concurrency.threads import in_database
from foundation.scope import all_tenants

logger = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_POLL_SECONDS = 0.2


class Topic(Generic[K]):
    """A kind of thing that can be watched.

    `query` takes the keys that have listeners, and gives rows of a key followed by values that change when the thing
    does. It runs across tenants. Its rows are only compared, and never reach a listener.
    """

    def __init__(self, query: Callable[[list[K]], Iterable[Sequence[Any]]]) -> None:
        self.query = query

    def of(self, key: K) -> "Watched":
        return self, key

    def notify(self, key: K) -> None:
        """Wake this process's listeners now, ahead of the next poll. Call it after the commit, from any thread."""
        for feed in list(_listening):
            if (self, key) in feed.listeners:
                feed.loop.call_soon_threadsafe(feed.wake, (self, key))


Watched = tuple[Topic[Any], Hashable]


class Listener:
    def __init__(self) -> None:
        self.woken = asyncio.Event()

    async def changed(self, timeout: float | None = None) -> None:
        """Return when something may have changed since the last return, or when the timeout has passed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.woken.wait()
        self.woken.clear()


@contextmanager
def listen(*watched: Watched) -> Iterator[Listener]:
    feed, listener = _feeds.get(), Listener()
    feed.add(listener, watched)
    try:
        yield listener
    finally:
        feed.remove(listener, watched)


async def wait_until(look: Callable[[], Awaitable[T]], watched: Watched, seconds: float) -> T:
    """Look now and after each change, until the result is true or the time is up. Returns the last result."""
    deadline = time.monotonic() + seconds
    with listen(watched) as listener:
        while not (found := await look()) and (left := deadline - time.monotonic()) > 0:
            await listener.changed(left)
    return found


class _Feed:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.listeners: dict[Watched, set[Listener]] = {}
        self._polling: asyncio.Task[None] | None = None

    def add(self, listener: Listener, watched: Iterable[Watched]) -> None:
        for one in watched:
            self.listeners.setdefault(one, set()).add(listener)
        _listening.add(self)
        if self._polling is None or self._polling.done():
            # An empty context, so that the poll does not inherit the first listener's tenant scope.
            self._polling = asyncio.create_task(self._poll(), context=contextvars.Context())

    def remove(self, listener: Listener, watched: Iterable[Watched]) -> None:
        for one in set(watched):
            self.listeners[one].discard(listener)
            if not self.listeners[one]:
                del self.listeners[one]
        if not self.listeners:
            _listening.discard(self)

    def wake(self, watched: Watched) -> None:
        for listener in self.listeners.get(watched, ()):
            listener.woken.set()

    async def _poll(self) -> None:
        known: dict[Watched, Any] = {}
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if not self.listeners:
                return
            try:
                now = await in_database(_read, list(self.listeners))
            except DatabaseError as error:
                logger.warning("The change feed cannot use the database: %s", error)
                continue
            for watched, values in now.items():
                if watched not in known or known[watched] != values:
                    self.wake(watched)
            known = now

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()


def _read(watched: list[Watched]) -> dict[Watched, Any]:
    """The values of each watched thing, or None for one that has no row."""
    keys: defaultdict[Topic[Any], list[Any]] = defaultdict(list)
    for topic, key in watched:
        keys[topic].append(key)
    with all_tenants():
        found = {(topic, key): values for topic in keys for key, *values in topic.query(keys[topic])}
    return {one: found.get(one) for one in watched}


# The feeds that have listeners, on any of the process's loops.
_listening: set[_Feed] = set()
_feeds = PerLoop(_Feed, _Feed.close)

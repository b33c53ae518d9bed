"""Group commit: concurrent requests share one trip to the database."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from foundation.threads import in_database

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_BATCH = 200


class Batcher(Generic[Item, Result]):
    """Hands waiting items to `handle`, one batch at a time. A lone item does not wait for company.

    An item never joins a batch that has already started, so its result reflects all that was committed before it came.
    """

    def __init__(self, handle: Callable[[list[Item]], Sequence[Result]]) -> None:
        self._handle = handle
        self._waiting: dict[asyncio.AbstractEventLoop, list[tuple[Item, asyncio.Future[Result]]]] = {}
        self._drains: set[asyncio.Task[None]] = set()

    async def submit(self, item: Item) -> Result:
        loop = asyncio.get_running_loop()
        if loop not in self._waiting:
            self._waiting[loop] = []
            # An empty context, so that the batch does not inherit the first caller's tenant scope.
            drain = loop.create_task(self._drain(loop), context=contextvars.Context())
            self._drains.add(drain)
            drain.add_done_callback(self._drains.discard)
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting[loop].append((item, future))
        return await asyncio.shield(future)

    async def _drain(self, loop: asyncio.AbstractEventLoop) -> None:
        waiting = self._waiting[loop]
        try:
            while batch := waiting[:_MAX_BATCH]:
                del waiting[:_MAX_BATCH]
                try:
                    results = await in_database(self._handle, [item for item, _ in batch])
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
                else:
                    for (_, future), result in zip(batch, results, strict=True):
                        future.set_result(result)
        finally:
            del self._waiting[loop]

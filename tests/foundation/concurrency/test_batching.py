import asyncio

import pytest

from foundation.concurrency.batching import Batcher

pytestmark = [pytest.mark.once, pytest.mark.anyio]


async def test_a_batch_is_bounded_in_bytes_and_keeps_the_order():
    batches = []

    async def handle(items):
        batches.append(items)
        return items

    batcher, sizes = Batcher(handle), [10, 600_000, 600_000, 5_000_000, 10, 10]
    assert await asyncio.gather(*(batcher.submit(n, size=size) for n, size in enumerate(sizes))) == [*range(6)]
    assert batches == [[0, 1, 2], [3], [4, 5]]

"""A cache that is bounded by the size of what it holds."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class SizedCache(Generic[V]):
    """What was used longest ago goes first.

    Nothing counts for over a third of the room. Otherwise one very large value would push out all the others and be
    pushed out by the next, and it is the one that costs most to make again.
    """

    def __init__(self, room: int) -> None:
        self._room, self._used = room, 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        # A finalizer may discard a key in the middle of anything.
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: V, size: int) -> V:
        size = min(size, self._room // 3)
        # Freeing a large value takes a while, so that waits until the lock is released.
        with self._lock:
            dropped = [self._entries.pop(key)] if key in self._entries else []
            self._entries[key] = value, size
            self._used += size - sum(freed for _, freed in dropped)
            while self._used > self._room:
                dropped.append(self._entries.popitem(last=False)[1])
                self._used -= dropped[-1][1]
        return value

    def discard(self, key: Hashable) -> None:
        with self._lock:
            dropped = self._entries.pop(key, None)
            self._used -= dropped[1] if dropped else 0

"""A cache that is bounded by the size of what it holds."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

V = TypeVar("V")

_OVERDRAFT = 10


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V
    size: int
    used_at: float


class SizedCache(Generic[V]):
    """What was used longest ago goes first.

    Nothing counts for over a third of the room. Otherwise one very large value would push out all the others and be
    pushed out by the next, and it is the one that costs most to make again.

    What was used in the last `in_use_seconds` stays, in up to ten times the room. Making it again for each use would
    cost far more than the memory.
    """

    def __init__(self, room: int, *, in_use_seconds: float = 0) -> None:
        self._room, self._used, self._in_use_seconds = room, 0, in_use_seconds
        self._entries: OrderedDict[Hashable, _Entry[V]] = OrderedDict()
        # A finalizer may discard a key in the middle of anything.
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
        entry.used_at = time.monotonic()
        return entry.value

    def put(self, key: Hashable, value: V, size: int) -> V:
        size = min(size, self._room // 3)
        # Freeing a large value takes a while, so that waits until the lock is released.
        with self._lock:
            dropped = [self._entries.pop(key)] if key in self._entries else []
            self._entries[key] = _Entry(value, size, time.monotonic())
            self._used += size - sum(entry.size for entry in dropped)
            while self._used > self._room * (_OVERDRAFT if self._is_all_in_use() else 1):
                dropped.append(self._entries.popitem(last=False)[1])
                self._used -= dropped[-1].size
        return value

    def _is_all_in_use(self) -> bool:
        return time.monotonic() - next(iter(self._entries.values())).used_at < self._in_use_seconds

    def discard(self, key: Hashable) -> None:
        with self._lock:
            dropped = self._entries.pop(key, None)
            self._used -= dropped.size if dropped else 0

"""Counting calls against limits: in this process, and with REDIS_URL among all processes too.

This process's counts are always kept. They are what still holds while Redis is down.
"""

import asyncio
import secrets
import threading
import time
from typing import NamedTuple

from django.conf import settings

from foundation.concurrency import stopping
from foundation.concurrency.loops import BackgroundTasks, PerLoop
from gateway.limits.shared import SharedRedis

# How long a dead process's permits stay counted. A live process renews its own.
_LEASE_SECONDS = 30
# KEYS holds one key for each limit. ARGV holds the ticket, the lease, and for each key its maximum and its kind.
_TAKE = """
local now = tonumber(redis.call('TIME')[1])
for n, key in ipairs(KEYS) do
    local used
    if ARGV[2 * n + 2] == 'minute' then
        used = tonumber(redis.call('GET', key) or 0)
    else
        redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
        used = redis.call('ZCARD', key)
    end
    if used >= tonumber(ARGV[2 * n + 1]) then return n end
end
for n, key in ipairs(KEYS) do
    if ARGV[2 * n + 2] == 'minute' then redis.call('INCR', key) else redis.call('ZADD', key, now + ARGV[2], ARGV[1]) end
    redis.call('EXPIRE', key, 120)
end
return 0
"""
_RENEW = """
local lapse = redis.call('TIME')[1] + ARGV[2]
for _, key in ipairs(KEYS) do
    redis.call('ZADD', key, 'XX', lapse, ARGV[1])
    redis.call('EXPIRE', key, 120)
end
"""
_GIVE_BACK = "for _, key in ipairs(KEYS) do redis.call('ZREM', key, ARGV[1]) end"


class Limit(NamedTuple):
    name: str
    # It begins with the tenant and a colon.
    key: str
    most: int
    per_minute: bool
    shared: bool = True


class _Here:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._minute = 0
        self._counts: dict[str, int] = {}
        self._running: dict[str, int] = {}

    def take(self, limits: list[Limit], minute: int) -> Limit | None:
        with self._lock:
            if minute > self._minute:
                self._minute, self._counts = minute, {}
            counts = self._running, self._counts
            for limit in limits:
                if counts[limit.per_minute].get(limit.key, 0) >= limit.most:
                    return limit
            for _, key, _, per_minute, _ in limits:
                counts[per_minute][key] = counts[per_minute].get(key, 0) + 1
        return None

    def give_back(self, limits: list[Limit], *, uncount: bool = False) -> None:
        with self._lock:
            for _, key, _, per_minute, _ in limits:
                counts = self._counts if per_minute else self._running
                if (uncount or not per_minute) and (left := counts.pop(key, 0) - 1) > 0:
                    counts[key] = left


_here = _Here()
_redis = PerLoop(SharedRedis, SharedRedis.close)
_releases = BackgroundTasks("releases of shared limits")


class Ticket:
    def __init__(self, limits: list[Limit]) -> None:
        self._limits = limits
        self._keys: list[str] = []
        self._renewing: asyncio.Task[None] | None = None

    async def share(self, minute: int) -> Limit | None:
        """Count it in Redis too. Returns the limit that has no room, if there is one."""
        shared, self._name = [limit for limit in self._limits if limit.shared], secrets.token_hex(8)
        if not shared:
            return None
        keys = [_redis_key(limit, minute) for limit in shared]
        terms = [term for limit in shared for term in (limit.most, "minute" if limit.per_minute else "running")]
        self._keys = [key for key, limit in zip(keys, shared, strict=True) if not limit.per_minute]
        if full := await _redis.get().run(_TAKE, keys, self._name, _LEASE_SECONDS, *terms):
            return shared[full - 1]
        if self._keys:
            self._renewing = asyncio.create_task(self._renew())
        return None

    def give_back(self) -> None:
        _here.give_back(self._limits)
        if self._renewing:
            self._renewing.cancel()
        if self._keys:
            _releases.start(self._release())

    async def _release(self) -> None:
        for _ in range(_LEASE_SECONDS):
            if await _redis.get().run(_GIVE_BACK, self._keys, self._name) is not None or stopping.has_begun():
                return
            await asyncio.sleep(1)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            await _redis.get().run(_RENEW, self._keys, self._name, _LEASE_SECONDS)


def _redis_key(limit: Limit, minute: int) -> str:
    """The braces put a tenant's keys in one slot of a cluster, as a script that uses several of them needs."""
    tenant, _, rest = limit.key.partition(":")
    return f"signalbox:{{{tenant}}}:{rest}" + f":{minute}" * limit.per_minute


async def take(limits: list[Limit]) -> Ticket | Limit:
    """Count one call against all of these limits. If one has no room, count it against none, and return that one."""
    minute = int(time.time() // 60)
    if full := _here.take(limits, minute):
        return full
    ticket = Ticket(limits)
    try:
        full = await ticket.share(minute) if settings.REDIS_URL else None
    except BaseException:
        ticket.give_back()
        raise
    if full:
        _here.give_back(limits, uncount=True)
    return full or ticket

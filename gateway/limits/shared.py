"""Running a script on the Redis that all processes share, whether it is one server or a cluster."""

import asyncio
import logging
import time
from typing import Any

from django.conf import settings

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1
_RETRY_SECONDS = 5
_CONNECTIONS = 50


class SharedRedis:
    """The library is an optional extra, so it is imported only once it is needed."""

    def __init__(self) -> None:
        self._client: Any = None
        self._scripts: dict[str, Any] = {}
        self._connecting = asyncio.Lock()
        # When all connections are in use, the library fails a command instead of queueing it.
        self._room = asyncio.Semaphore(_CONNECTIONS)
        self._down_until = 0.0

    async def run(self, script: str, keys: list[str], *arguments: str | int) -> int | None:
        """None if Redis cannot be reached. The keys must have the same hash tag."""
        from redis.exceptions import RedisClusterException, RedisError

        if time.monotonic() < self._down_until:
            return None
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._room:
                return int(await (await self._registered(script))(keys, arguments) or 0)
        except (RedisError, RedisClusterException, OSError) as error:
            logger.warning("Redis cannot be used (%s), so each process counts for itself.", type(error).__name__)
            self._down_until = time.monotonic() + _RETRY_SECONDS
            return None

    async def _registered(self, script: str) -> Any:
        if script not in self._scripts:
            async with self._connecting:
                self._client = self._client or await _connect()
            self._scripts[script] = self._client.register_script(script)
        return self._scripts[script]

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


async def _connect() -> Any:
    from redis.asyncio import Redis, RedisCluster
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff
    from redis.exceptions import ResponseError

    # One retry replaces a connection that a restart has closed.
    retry = Retry(NoBackoff(), 1)
    async with Redis.from_url(settings.REDIS_URL, retry=retry) as probe:
        try:
            await probe.execute_command("CLUSTER", "SLOTS")
        except ResponseError:
            return Redis.from_url(settings.REDIS_URL, retry=retry)
    return RedisCluster.from_url(settings.REDIS_URL, retry=retry)

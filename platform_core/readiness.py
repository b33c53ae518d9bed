"""Whether a call would get through now. It would have to read the database, and then commit its event.

Anyone may ask. So all who ask at once share one read, and a process tries a write once a second at most.
"""

import asyncio
import logging
import os
import tempfile
import time
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from django.core.cache import cache
from django.db import Error as DatabaseError
from django.db import connection, transaction

from foundation.concurrency.batching import Batcher
from foundation.concurrency.threads import in_background, in_database
from foundation.db import sql

logger = logging.getLogger(__name__)

_FRESH_SECONDS = 1
_DEADLINE_SECONDS = 10
_ROOM_BYTES = 256 * 1024


async def _read(askers: list[None]) -> list[bool]:
    try:
        return [bool(await sql.fetch("SELECT id FROM audit_signingkey", []))] * len(askers)
    except DatabaseError:
        return [False] * len(askers)


can_read = partial(Batcher(_read).submit, None)


def _require_room() -> None:
    """On a full disk, a small write can still fit into space that the database has. A temporary file cannot."""
    if sql.is_sqlite():
        with tempfile.TemporaryFile(dir=Path(connection.settings_dict["NAME"]).parent) as file:
            file.write(os.urandom(_ROOM_BYTES))
    else:
        # PostgreSQL keeps a function's rows in a temporary file once they exceed `work_mem`.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL work_mem = '64kB'")
            cursor.execute(
                "SELECT count(*) FROM unnest(array_fill(repeat('x', 1024), ARRAY[%s]))", [_ROOM_BYTES // 1024]
            )


class _TrialWrite:
    def __init__(self) -> None:
        self._latest: Future[bool] | None = None
        self._ended, self._has_worked = 0.0, True

    async def works(self) -> bool:
        if self._latest is None or (self._latest.done() and time.monotonic() - self._ended > _FRESH_SECONDS):
            self._latest = in_background(in_database(self._try))
        try:
            return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._latest)), _DEADLINE_SECONDS)
        except TimeoutError:
            return False

    def _try(self) -> bool:
        try:
            _require_room()
            cache.set("ready", time.time(), 60)
        except (DatabaseError, OSError) as error:
            if self._has_worked:
                logger.warning("The database takes no writes: %s", error)
            self._has_worked = False
        else:
            self._has_worked = True
        self._ended = time.monotonic()
        return self._has_worked


_trial = _TrialWrite()


async def obstacle() -> str | None:
    if not await can_read():
        return "the database is not available"
    return None if await _trial.works() else "the database takes no writes: it is full, read-only or busy"

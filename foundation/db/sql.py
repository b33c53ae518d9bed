"""The few statements that every call makes, sent straight from the event loop.

Building a query with the ORM and handing it to a thread costs several times what the rest of a call does. These bypass
the tenant scope, so each caller names the tenant itself.
"""

import asyncio
import select
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

import psycopg
import pydantic_core
from django.conf import settings
from django.db import OperationalError, connection
from psycopg_pool import AsyncConnectionPool

from foundation.concurrency.loops import PerLoop

_DEADLINE_SECONDS = 10


@cache
def is_sqlite() -> bool:
    return str(settings.DATABASES["default"]["ENGINE"]).endswith("sqlite3")


def marks(count: int) -> str:
    return ", ".join(["%s"] * count)


def as_json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


def as_array(values: Iterable[object]) -> str:
    """A PostgreSQL array of values that need no quoting, such as ids and hashes."""
    return "{" + ",".join(map(str, values)) + "}"


def for_sqlite(values: Iterable[Any]) -> list[Any]:
    """As Django stores them. Every time here is in UTC."""
    return [
        str(v.replace(tzinfo=None)) if isinstance(v, datetime) else v.hex if isinstance(v, UUID) else v for v in values
    ]


def _open_pool() -> AsyncConnectionPool[Any]:
    """With the same settings as Django's own pool, which serves only threads."""
    given = connection.get_connection_params()
    options = {name: value for name, value in given.items() if name not in ("cursor_factory", "prepare_threshold")}
    sizes = connection.settings_dict["OPTIONS"]["pool"] | {"max_size": 8}
    return AsyncConnectionPool(kwargs=options | {"autocommit": True}, check=_require_alive, open=False, **sizes)


async def _require_alive(opened: psycopg.AsyncConnection[Any]) -> None:
    """An idle connection has nothing to read unless the server has closed it. This saves the usual test query."""
    watcher = select.poll()
    watcher.register(opened.fileno(), select.POLLIN)
    if watcher.poll(0):
        # The others are probably closed too, and the pool would pause after finding each one.
        await _pool.get().drain()
        await AsyncConnectionPool.check_connection(opened)


async def _close_sqlite(opened: sqlite3.Connection) -> None:
    opened.close()


_pool = PerLoop(_open_pool, AsyncConnectionPool.close)
_sqlite = PerLoop(
    lambda: sqlite3.connect(settings.DATABASES["default"]["NAME"], check_same_thread=False), _close_sqlite
)


async def fetch(statement: str, values: Sequence[Any], *, prepare: bool = False) -> list[Any]:
    """The rows of one statement, once it has committed. On SQLite it must only read, which in WAL mode never waits.

    Call it from a Batcher, which bounds the connections in use. The statement must not wait for a lock.
    Do not `prepare` one on a table that grows quickly, as its plan would be made for the table as it was.
    """
    try:
        if is_sqlite():
            return list(_sqlite.get().execute(statement.replace("%s", "?"), for_sqlite(values)))
        if (pool := _pool.get()).closed:
            await pool.open()
        async with asyncio.timeout(_DEADLINE_SECONDS), pool.connection() as opened:
            return list(await (await opened.execute(statement, values, prepare=prepare)).fetchall())
    except TimeoutError:
        raise OperationalError(f"it did not answer within {_DEADLINE_SECONDS} s") from None
    except (psycopg.Error, sqlite3.Error):
        with connection.wrap_database_errors:
            raise

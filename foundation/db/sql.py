"""The few statements that every call makes, sent straight from the event loop.

Building a query with the ORM and handing it to a thread costs several times what the rest of a call does. These bypass
the tenant scope, so each caller names the tenant itself.
"""

import asyncio
import select
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

import psycopg
import pydantic_core
from django.conf import settings
from django.db import OperationalError, connection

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


@dataclass
class _Connections:
    idle: list[Any] = field(default_factory=list)

    async def close(self) -> None:
        for opened in self.idle:
            opened.close() if is_sqlite() else await opened.close()


_connections = PerLoop(_Connections, _Connections.close)


async def fetch(statement: str, values: Sequence[Any], *, prepare: bool = False) -> list[Any]:
    """The rows of one statement, once it has committed. On SQLite it must only read, which in WAL mode never waits.

    Call it from a Batcher, which bounds the connections in use. The statement must not wait for a lock.
    Do not `prepare` one on a table that grows quickly, as its plan would be made for the table as it was.
    """
    own = _connections.get()
    try:
        if is_sqlite():
            own.idle = own.idle or [sqlite3.connect(settings.DATABASES["default"]["NAME"], check_same_thread=False)]
            return list(own.idle[0].execute(statement.replace("%s", "?"), for_sqlite(values)))
        async with asyncio.timeout(_DEADLINE_SECONDS):
            return await _fetch(own.idle, statement, values, prepare)
    except TimeoutError:
        raise OperationalError(f"it did not answer within {_DEADLINE_SECONDS} s") from None
    except (psycopg.Error, sqlite3.Error):
        with connection.wrap_database_errors:
            raise


async def _fetch(idle: list[Any], statement: str, values: Sequence[Any], prepare: bool) -> list[Any]:
    while idle and _has_hung_up(idle[-1]):
        await idle.pop().close()
    opened = idle.pop() if idle else await _connect()
    try:
        rows: list[Any] = await (await opened.execute(statement, values, prepare=prepare)).fetchall()
    except BaseException:
        await opened.close()
        raise
    idle.append(opened)
    return rows


async def _connect() -> Any:
    options = connection.get_connection_params()
    ours = {name: value for name, value in options.items() if name not in ("cursor_factory", "prepare_threshold")}
    return await psycopg.AsyncConnection.connect(**ours, autocommit=True)


def _has_hung_up(opened: Any) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    watcher = select.poll()
    watcher.register(opened.fileno(), select.POLLIN)
    return bool(watcher.poll(0))

"""The few statements that every call makes, sent straight from the event loop.

Building a query with the ORM and handing it to a thread costs several times what the rest of a call does. These bypass
the tenant scope, so each caller names the tenant itself.
"""

import asyncio
import select
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

import psycopg
import pydantic_core
from django.conf import settings
from django.db import OperationalError, connection, models

from foundation.fields import JSONTextField
from foundation.loops import PerLoop

_DEADLINE_SECONDS = 10
_MOST_WAITING = 8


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
    turns: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    waiting: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_WAITING))

    async def close(self) -> None:
        for opened in self.idle:
            opened.close() if is_sqlite() else await opened.close()


_connections = PerLoop(_Connections, _Connections.close)


async def fetch(statement: str, values: Sequence[Any], *, prepare: bool = False, waits_for: str = "") -> list[Any]:
    """The rows of one statement, once it has committed. On SQLite it must only read, which in WAL mode never waits.

    Call it from a Batcher, which bounds the connections in use. A statement that may wait for a tenant's lock names the
    tenant in `waits_for`: each tenant then holds one connection at most, and other statements do not queue behind it.
    Do not `prepare` one on a table that grows quickly, as its plan would be made for the table as it was.
    """
    own = _connections.get()
    try:
        if is_sqlite():
            own.idle = own.idle or [sqlite3.connect(settings.DATABASES["default"]["NAME"], check_same_thread=False)]
            return list(own.idle[0].execute(statement.replace("%s", "?"), for_sqlite(values)))
        async with asyncio.timeout(_DEADLINE_SECONDS):
            if not waits_for:
                return await _fetch(own.idle, statement, values, prepare)
            async with own.turns[waits_for], own.waiting:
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


class Change(NamedTuple):
    """A row to insert unless it clashes with one, or with `where`, to update if it still has those values."""

    table: str
    # By column, as stored. Both hold the row's `id`.
    values: Mapping[str, Any]
    where: Mapping[str, Any] | None = None

    @classmethod
    def inserting(cls, row: models.Model) -> "Change":
        values = {column.attname: getattr(row, column.attname) for column in row._meta.concrete_fields}
        return cls(row._meta.db_table, _stored(type(row), values))

    @classmethod
    def updating(cls, row: models.Model, values: Mapping[str, Any], **where: Any) -> "Change":
        return cls(row._meta.db_table, _stored(type(row), {"id": row.pk, **values}), {"id": row.pk, **where})

    @property
    def shape(self) -> tuple[Any, ...]:
        """Changes of one shape can share a statement."""
        return self.table, tuple(self.values), tuple(self.where or ())

    def make(self) -> bool:
        """On SQLite, inside the caller's transaction. True if it took."""
        changed = [name for name in self.values if name != "id" or not self.where]
        if self.where:
            statement = (
                f"UPDATE {self.table} SET {_each('{} = %s', changed)} WHERE {_each('{} = %s', self.where, ' AND ')}"
            )
        else:
            row = f"({_each('{}', changed)}) VALUES ({marks(len(changed))})"
            statement = f"INSERT INTO {self.table} {row} ON CONFLICT DO NOTHING"
        with connection.cursor() as cursor:
            cursor.execute(statement, for_sqlite([*map(self.values.get, changed), *(self.where or {}).values()]))
            return bool(cursor.rowcount)


def making(changes: Sequence[Change]) -> tuple[str, list[Any]]:
    """For PostgreSQL: one statement that makes changes of one shape, and returns the ids of those that took."""
    table, values, where = changes[0]
    given = f"json_populate_recordset(NULL::{table}, %s)"
    rows = as_json([change.values for change in changes])
    if not where:
        columns = _each("{}", values)
        return f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {given} ON CONFLICT DO NOTHING RETURNING id", [
            rows
        ]
    statement = f"""UPDATE {table} AS stored SET {_each("{0} = wanted.{0}", [name for name in values if name != "id"])}
        FROM {given} AS wanted JOIN {given} AS seen USING (id)
        WHERE stored.id = ANY(%s::uuid[]) AND {_each("stored.{0} = seen.{0}", where, " AND ")} RETURNING stored.id"""
    return statement, [
        rows,
        as_json([change.where for change in changes]),
        as_array(change.values["id"] for change in changes),
    ]


def _each(template: str, columns: Iterable[str], separator: str = ", ") -> str:
    return separator.join(template.format(f'"{column}"') for column in columns)


def _stored(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    return values | {name: store(values[name]) for name, store in _json_columns(model) if name in values}


@cache
def _json_columns(model: Any) -> list[tuple[str, Any]]:
    return [(c.attname, c.get_prep_value) for c in model._meta.concrete_fields if isinstance(c, JSONTextField)]

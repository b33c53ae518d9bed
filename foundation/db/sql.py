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

from foundation.concurrency.loops import PerLoop
from foundation.fields import JSONTextField

_DEADLINE_SECONDS = 10
_IDENTITY = ("id", "tenant_id")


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


class Change(NamedTuple):
    """A tenant's row to insert unless it clashes with one, or with `where`, to update if it still has those values."""

    table: str
    # By column, as stored. Both hold the row's `id`.
    values: Mapping[str, Any]
    where: Mapping[str, Any] | None = None
    # A further condition on an update: an SQL expression over the row `stored`, and the integer that it must give.
    condition: tuple[str, int] = ("0", 0)

    @classmethod
    def inserting(cls, row: models.Model) -> "Change":
        values = {column.attname: getattr(row, column.attname) for column in row._meta.concrete_fields}
        return cls(row._meta.db_table, _stored(type(row), values))

    @classmethod
    def updating(cls, row: models.Model, values: Mapping[str, Any], **where: Any) -> "Change":
        own = {"id": row.pk, "tenant_id": row.serializable_value("tenant")}
        return cls(row._meta.db_table, _stored(type(row), own | dict(values)), own | where)

    @property
    def is_update(self) -> bool:
        return self.where is not None

    def make(self) -> bool:
        """Inside the caller's transaction. True if it took."""
        if self.where:
            changed = [name for name in self.values if name not in _IDENTITY]
            statement = f"""UPDATE {self.table} AS stored SET {_each("{} = %s", changed)}
                WHERE {_each("{} = %s", self.where, " AND ")} AND {self.condition[0]} = %s"""
            values = [*map(self.values.get, changed), *self.where.values(), self.condition[1]]
        else:
            row = f"({_each('{}', self.values)}) VALUES ({marks(len(self.values))})"
            statement, values = f"INSERT INTO {self.table} {row} ON CONFLICT DO NOTHING", list(self.values.values())
        with connection.cursor() as cursor:
            cursor.execute(statement, for_sqlite(values) if is_sqlite() else values)
            return bool(cursor.rowcount)


def lock(changes: Sequence[Change]) -> None:
    """Wait for the rows that these would update, inside the caller's transaction. SQLite has one writer in any case."""
    for table in () if is_sqlite() else {change.table for change in changes if change.is_update}:
        ids = as_array(change.values["id"] for change in changes if change.table == table and change.is_update)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT 1 FROM {table} WHERE id = ANY(%s::uuid[]) ORDER BY id FOR UPDATE", [ids])


def holding(changes: Sequence[Change]) -> tuple[str, list[Any]]:
    """For PostgreSQL: WITH clauses. `held` locks each row to update that nobody holds and that is still as expected."""
    groups: defaultdict[tuple[Any, ...], list[Change]] = defaultdict(list)
    for change in (change for change in changes if change.where):
        groups[change.table, change.condition[0], *(change.where or ())].append(change)
    clauses, values = "", []
    for number, ((table, expression, *where), group) in enumerate(groups.items()):
        clauses += f"""held{number} AS (
            SELECT stored.id, stored.tenant_id
            FROM {table} AS stored, json_array_elements(%s) AS given,
                 json_populate_record(NULL::{table}, given->0) AS seen
            WHERE stored.id = ANY(%s::uuid[]) AND {_each("stored.{0} = seen.{0}", where, " AND ")}
              AND {expression} = (given->>1)::bigint
            FOR UPDATE OF stored SKIP LOCKED), """
        values += [as_json([(c.where, c.condition[1]) for c in group]), as_array(c.values["id"] for c in group)]
    rows = " UNION ".join(f"SELECT * FROM held{number}" for number in range(len(groups)))
    return f"{clauses} held AS ({rows or 'SELECT NULL::text AS tenant_id'}),", values


def making(changes: Sequence[Change], *, only_in: str) -> tuple[str, list[Any]]:
    """For PostgreSQL: WITH clauses that make the changes of the tenants that `only_in` selects. A clash raises."""
    groups: defaultdict[tuple[Any, ...], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.table, change.is_update, *change.values].append(change)
    clauses, values = "", []
    for number, ((table, is_update, *columns), group) in enumerate(groups.items()):
        given = f"json_populate_recordset(NULL::{table}, %s) AS given WHERE given.tenant_id IN ({only_in})"
        values.append(as_json([change.values for change in group]))
        if is_update:
            settings = _each("{0} = given.{0}", [name for name in columns if name not in _IDENTITY])
            statement = f"""UPDATE {table} AS stored SET {settings} FROM {given}
                AND stored.id = given.id AND stored.id = ANY(%s::uuid[])"""
            values.append(as_array(change.values["id"] for change in group))
        else:
            statement = f"INSERT INTO {table} ({_each('{}', columns)}) SELECT {_each('{}', columns)} FROM {given}"
        clauses += f"made{number} AS ({statement}), "
    return clauses, values


def _each(template: str, columns: Iterable[str], separator: str = ", ") -> str:
    return separator.join(template.format(f'"{column}"') for column in columns)


def _stored(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    return values | {name: store(values[name]) for name, store in _json_columns(model) if name in values}


@cache
def _json_columns(model: Any) -> list[tuple[str, Any]]:
    return [(c.attname, c.get_prep_value) for c in model._meta.concrete_fields if isinstance(c, JSONTextField)]

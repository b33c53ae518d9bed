"""For the few statements that every call makes, where building them with the ORM costs more than running them.

They bypass the tenant scope, so each caller names the tenant itself.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import pydantic_core
from django.db import connection, models

# By column. A JSON or encrypted field is given as the text that is stored.
Row = Mapping[str, Any]


def insert_many(model: type[models.Model], rows: Sequence[Row]) -> None:
    table, columns = model._meta.db_table, ", ".join(f'"{name}"' for name in rows[0])
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            marks = ", ".join(["%s"] * len(rows[0]))
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", [_bound(r.values()) for r in rows])
        else:
            cursor.execute(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given(table)}", [_as_json(rows)])


def update_many(model: type[models.Model], rows: Sequence[Row], *, where: Sequence[str]) -> int:
    """Set each row's other columns where the named ones match. Returns how many rows did."""
    table, changed = model._meta.db_table, [name for name in rows[0] if name not in where]
    is_sqlite = connection.vendor == "sqlite"

    def value(name: str) -> str:
        return "%s" if is_sqlite else f'given."{name}"'

    changes = ", ".join(f'"{name}" = {value(name)}' for name in changed)
    condition = " AND ".join(f'{table}."{name}" = {value(name)}' for name in where)
    with connection.cursor() as cursor:
        if is_sqlite:
            values = [_bound(row[name] for name in (*changed, *where)) for row in rows]
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE {condition}", values)
        else:
            cursor.execute(f"UPDATE {table} SET {changes} FROM {_given(table)} WHERE {condition}", [_as_json(rows)])
        return int(cursor.rowcount)


def _given(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %s) AS given"


def _as_json(rows: Sequence[Row]) -> str:
    return pydantic_core.to_json(rows).decode()


def _bound(values: Any) -> list[Any]:
    as_time = connection.ops.adapt_datetimefield_value
    return [as_time(v) if isinstance(v, datetime) else v.hex if isinstance(v, UUID) else v for v in values]

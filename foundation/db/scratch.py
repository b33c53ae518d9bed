"""Long work on SQLite without holding its only write lock.

Temporary tables hide the real ones of the same names from this connection, and writing to them locks nothing. What the
work changed is then moved over in a few statements.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import IntegrityError, connection, models, transaction

from foundation.db.consistent import without_write_lock
from foundation.scope import current_tenant

# In each table, this many ids are set aside for new rows. Others go on numbering after them.
_IDS = 100_000
_REFERENCE = re.compile(r' REFERENCES "\w+" \("\w+"\)( DEFERRABLE INITIALLY DEFERRED)?')


def with_dependants(roots: Iterable[Any]) -> list[Any]:
    """These models, and those in which deleting one of their rows deletes or changes others."""
    found = list(dict.fromkeys(model._meta.concrete_model for model in roots))
    for model in found:
        for relation in model._meta.get_fields(include_hidden=True):
            follows = getattr(relation, "on_delete", None) in (models.CASCADE, models.SET_NULL)
            if follows and relation.related_model._meta.concrete_model not in found:
                found.append(relation.related_model._meta.concrete_model)
    return found


class Scratch:
    def __init__(self, copied: Iterable[Any]) -> None:
        self._tables = {model._meta.db_table: model._meta for model in copied}

    @contextmanager
    def working(self, *, is_kept: bool) -> Iterator[None]:
        """A transaction on the copies, which hold the rows of the tenant in scope. It must write to no other table."""
        connection.ensure_connection()
        last_ids = self._set_ids_aside(_IDS * is_kept)
        with without_write_lock(), transaction.atomic(), connection.cursor() as cursor:
            for table, meta in self._tables.items():
                _copy(cursor, table, meta, last_ids.get(table))
            yield
            for table, meta in () if transaction.get_rollback() else self._tables.items():
                _keep_difference(cursor, table, meta)

    def _set_ids_aside(self, count: int) -> dict[str, int]:
        numbered = [table for table, meta in self._tables.items() if isinstance(meta.pk, models.AutoField)]
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT name, seq FROM main.sqlite_sequence")
            known = dict(cursor.fetchall())
            for table in numbered if count else ():
                _set_last_id(cursor, "main", table, known.get(table, 0) + count)
        return {table: known.get(table, 0) for table in numbered}

    def move_over(self) -> None:
        """Inside a transaction, which raises IntegrityError if what others did meanwhile does not fit."""
        with connection.cursor() as cursor:
            for table, meta in self._tables.items():
                key = meta.pk.column
                cursor.execute(
                    f'SELECT * FROM "old_{table}" EXCEPT SELECT * FROM "{table}" '
                    f'WHERE "{key}" IN (SELECT "{key}" FROM "old_{table}")'
                )
                if cursor.fetchone():
                    raise IntegrityError(f"A row of {table} was changed meanwhile.")
                cursor.execute(f'DELETE FROM "{table}" WHERE "{key}" IN (SELECT "{key}" FROM "old_{table}")')
                cursor.execute(f'INSERT INTO "{table}" SELECT * FROM "new_{table}"')

    def discard(self) -> None:
        with connection.cursor() as cursor:
            for name in (f"{side}_{table}" for table in self._tables for side in ("old", "new")):
                cursor.execute(f'DROP TABLE IF EXISTS temp."{name}"')


def _copy(cursor: Any, table: str, meta: Any, last_id: int | None) -> None:
    cursor.execute(
        "SELECT sql FROM main.sqlite_master WHERE tbl_name = %s AND sql NOT NULL ORDER BY type DESC", [table]
    )
    definition, *indexes = (statement for (statement,) in cursor.fetchall())
    cursor.execute(_REFERENCE.sub("", definition).replace("CREATE TABLE", "CREATE TEMP TABLE", 1))
    for index in indexes:
        cursor.execute(index)
    has_tenant = any(field.column == "tenant_id" for field in meta.concrete_fields)
    rows = f'SELECT * FROM main."{table}"' + " WHERE tenant_id = %s" * has_tenant
    cursor.execute(f'INSERT INTO temp."{table}" {rows}', [current_tenant()] * has_tenant)
    cursor.execute(f'CREATE TEMP TABLE "was_{table}" AS SELECT * FROM temp."{table}"')
    if last_id is not None:
        _set_last_id(cursor, "temp", table, last_id)


def _set_last_id(cursor: Any, schema: str, table: str, number: int) -> None:
    cursor.execute(f"DELETE FROM {schema}.sqlite_sequence WHERE name = %s", [table])
    cursor.execute(f"INSERT INTO {schema}.sqlite_sequence VALUES (%s, %s)", [table, number])


def _keep_difference(cursor: Any, table: str, meta: Any) -> None:
    """Rows are paired by key. EXCEPT would sort whole rows, documents and all."""
    now, was = f'temp."{table}"', f'temp."was_{table}"'
    cursor.execute(f'CREATE INDEX temp."was_{table}_key" ON "was_{table}" ("{meta.pk.column}")')
    is_same = " AND ".join(f'other."{field.column}" IS one."{field.column}"' for field in meta.concrete_fields)
    for side, one, other in (("old", was, now), ("new", now, was)):
        twin = f'SELECT 1 FROM {other} other WHERE other."{meta.pk.column}" = one."{meta.pk.column}" AND {is_same}'
        cursor.execute(f'CREATE TEMP TABLE "{side}_{table}" AS SELECT * FROM {one} one WHERE NOT EXISTS ({twin})')
    cursor.execute(f"DROP TABLE {now}")
    cursor.execute(f"DROP TABLE {was}")

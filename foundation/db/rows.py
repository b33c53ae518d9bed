"""A conditional change to one row, as data, so that it can commit by itself or in one statement with many others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from django.db import connection, models

from foundation.db.sql import as_array, as_json, for_sqlite, is_sqlite, marks
from foundation.fields import JSONTextField

_IDENTITY = ("id", "tenant_id")


class RowChange(NamedTuple):
    """A tenant's row to insert unless it clashes with one, or with `where`, to update if it still has those values."""

    table: str
    # By column, as stored. Both hold the row's `id`.
    values: Mapping[str, Any]
    where: Mapping[str, Any] | None = None
    # A further condition on an update: an SQL expression over the row `stored`, and the integer that it must give.
    condition: tuple[str, int] = ("0", 0)

    @classmethod
    def inserting(cls, row: models.Model) -> "RowChange":
        stored = vars(row)
        values = {column.attname: stored[column.attname] for column in row._meta.concrete_fields}
        return cls(row._meta.db_table, _stored(type(row), values))

    @classmethod
    def updating(cls, row: models.Model, values: Mapping[str, Any], **where: Any) -> "RowChange":
        own = {"id": row.pk, "tenant_id": vars(row)["tenant_id"]}
        return cls(row._meta.db_table, _stored(type(row), own | dict(values)), own | where)

    @property
    def is_update(self) -> bool:
        return self.where is not None

    def make(self) -> bool:
        """Inside the caller's transaction. True if it applied."""
        if self.where:
            changed = [name for name in self.values if name not in _IDENTITY]
            equal = {name: value for name, value in self.where.items() if value is not None}
            tests = [f'"{name}" = %s' if name in equal else f'"{name}" IS NULL' for name in self.where]
            statement = f"""UPDATE {self.table} AS stored SET {_each("{} = %s", changed)}
                WHERE {" AND ".join(tests)} AND {self.condition[0]} = %s"""
            values = [*map(self.values.get, changed), *equal.values(), self.condition[1]]
        else:
            row = f"({_each('{}', self.values)}) VALUES ({marks(len(self.values))})"
            statement, values = f"INSERT INTO {self.table} {row} ON CONFLICT DO NOTHING", list(self.values.values())
        with connection.cursor() as cursor:
            cursor.execute(statement, for_sqlite(values) if is_sqlite() else values)
            return bool(cursor.rowcount)


def lock(changes: Sequence[RowChange]) -> None:
    """Wait for the rows that these would update, inside the caller's transaction. SQLite has one writer in any case."""
    for table in () if is_sqlite() else {change.table for change in changes if change.is_update}:
        ids = as_array(change.values["id"] for change in changes if change.table == table and change.is_update)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT 1 FROM {table} WHERE id = ANY(%s::uuid[]) ORDER BY id FOR UPDATE", [ids])


def holding(changes: Sequence[RowChange]) -> tuple[str, list[Any]]:
    """For PostgreSQL: WITH clauses. `held` locks each row to update that nobody holds and that is still as expected."""
    groups: defaultdict[tuple[Any, ...], list[RowChange]] = defaultdict(list)
    for change in (change for change in changes if change.where):
        groups[change.table, change.condition[0], *(change.where or ())].append(change)
    clauses, values = "", []
    for number, ((table, expression, *where), group) in enumerate(sorted(groups.items())):
        clauses += f"""held{number} AS (
            SELECT stored.id, stored.tenant_id
            FROM {table} AS stored, json_array_elements(%s) AS given,
                 json_populate_record(NULL::{table}, given->0) AS seen
            WHERE stored.id = ANY(%s::uuid[]) AND stored.id = seen.id
              AND ({_each("stored.{}", where)}) IS NOT DISTINCT FROM ({_each("seen.{}", where)})
              AND {expression} = (given->>1)::bigint
            FOR UPDATE OF stored SKIP LOCKED), """
        values += [as_json([(c.where, c.condition[1]) for c in group]), as_array(c.values["id"] for c in group)]
    rows = " UNION ".join(f"SELECT * FROM held{number}" for number in range(len(groups)))
    return f"{clauses} held AS ({rows or 'SELECT NULL::text AS tenant_id'}),", values


def making(changes: Sequence[RowChange], *, only_in: str) -> tuple[str, list[Any]]:
    """For PostgreSQL: WITH clauses that make the changes of the tenants that `only_in` selects. A clash raises."""
    groups: defaultdict[tuple[Any, ...], list[RowChange]] = defaultdict(list)
    for change in changes:
        groups[change.table, change.is_update, *change.values].append(change)
    clauses, values = "", []
    for number, ((table, is_update, *columns), group) in enumerate(sorted(groups.items())):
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


def _each(template: str, columns: Iterable[str]) -> str:
    return _joined(template, tuple(columns))


@cache
def _joined(template: str, columns: tuple[str, ...]) -> str:
    return ", ".join(template.format(f'"{column}"') for column in columns)


def _stored(model: Any, values: dict[str, Any]) -> dict[str, Any]:
    return values | {name: store(values[name]) for name, store in _json_columns(model) if values.get(name) is not None}


@cache
def _json_columns(model: Any) -> list[tuple[str, Any]]:
    return [(c.attname, c.get_prep_value) for c in model._meta.concrete_fields if isinstance(c, JSONTextField)]

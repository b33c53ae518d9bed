"""Batches that are bounded in bytes. The database measures the rows before any of them is loaded."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeVar

from django.db import connection
from django.db.models import BigIntegerField, Func, Model, QuerySet, Value

M = TypeVar("M", bound=Model)

# JSON can take thirty times its length once it is parsed.
MOST_LOADED = 1024 * 1024
# For a statement that loads nothing, but holds its locks for as long as it has bytes to free.
MOST_ERASED = 32 * 1024 * 1024
_MEASURED_AT_A_TIME = 250


class _Bytes(Func):
    """PostgreSQL knows this without reading the value."""

    template = "coalesce(octet_length(%(expressions)s), 0)"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, template="coalesce(length(CAST(%(expressions)s AS BLOB)), 0)")


def size_of(*columns: str) -> Any:
    return reduce(add, map(_Bytes, columns)) if columns else Value(0)


def first_batch(
    rows: QuerySet[Any], columns: Sequence[str], *, key: str = "pk", most: int | None = None
) -> tuple[list[Any], bool]:
    """The keys of as many of the first rows as fit, and whether some were left out. One row always fits."""
    sized = rows.values_list(key, size_of(*columns))
    # SQLite reads a value to measure it, so it must not go much further than the batch does.
    return next(_grouped(sized.iterator(16) if connection.vendor == "sqlite" else sized, most), ([], False))


def batches(rows: QuerySet[M], keys: Sequence[Any], columns: Sequence[str]) -> Iterator[list[M]]:
    """The rows that have these primary keys, in that order."""
    for some, _ in _grouped(_measured(rows, keys, columns), None):
        found = {row.pk: row for row in rows.filter(pk__in=some).order_by()}
        yield [found[key] for key in some if key in found]


def _measured(rows: QuerySet[Any], keys: Sequence[Any], columns: Sequence[str]) -> Iterator[tuple[Any, int]]:
    for start in range(0, len(keys), _MEASURED_AT_A_TIME):
        some = keys[start : start + _MEASURED_AT_A_TIME]
        sizes = dict(rows.model.objects.filter(pk__in=some).order_by().values_list("pk", size_of(*columns)))
        yield from ((key, sizes[key]) for key in some if key in sizes)


def _grouped(sized: Iterable[tuple[Any, int]], most: int | None) -> Iterator[tuple[list[Any], bool]]:
    keys: list[Any] = []
    total = 0
    for key, size in sized:
        if keys and total + size > (most or MOST_LOADED):
            yield keys, True
            keys, total = [], 0
        keys.append(key)
        total += size
    if keys:
        yield keys, False

"""Keeping PostgreSQL from plans that take seconds on a large table."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F, Lookup


@contextmanager
def without_jit() -> Iterator[None]:
    """For reads that ask a subquery about some rows. The planner counts it for all, and compiles the query for that.

    The setting lasts for one transaction, so it also works behind a pooler.
    """
    if connection.vendor == "sqlite":
        yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        yield


class Among(Lookup[Any]):
    """A column holds one of some thousands of UUIDs, which go in one parameter.

    The planner is not told how many there are. So it looks each up, and does not walk the table until it meets them.
    """

    prepare_rhs = False

    def __init__(self, column: str, keys: Iterable[UUID]) -> None:
        super().__init__(F(column), json.dumps([key.hex for key in keys]))

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        column, params = self.process_lhs(compiler, connection)
        if connection.vendor == "sqlite":
            return f"{column} IN (SELECT value FROM json_each(%s))", (*params, self.rhs)
        return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(%s)::uuid))", (*params, self.rhs)

"""Small queries that nearly every request makes. The ORM takes longer to write one than the database to answer it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from foundation.db.sql import for_sqlite, is_sqlite
from foundation.scope import ScopeError, current_tenant, tenant_scope

# No tenant can have this slug.
_TENANT = "(the tenant in scope)"


class _Argument(NamedTuple):
    number: int


class CompiledQuery:
    """The rows of a `values_list` queryset whose SQL is written once. It keeps to the tenant in scope as the ORM does.

    `build` may use its arguments only as values in filters. Select only text, integers and truth values, since the
    columns come back as the database gives them.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._build = build
        self._written: tuple[str, tuple[Any, ...]] | None = None

    def __call__(self, *arguments: Any) -> list[tuple[Any, ...]]:
        try:
            tenant = current_tenant()
        except ScopeError:
            return list(self._build(*arguments))
        if self._written is None:
            with tenant_scope(_TENANT):
                places = (RawSQL("%s", [_Argument(number)]) for number in range(len(arguments)))
                self._written = self._build(*places).query.sql_with_params()
        statement, given = self._written
        values = [arguments[v.number] if isinstance(v, _Argument) else tenant if v == _TENANT else v for v in given]
        with connection.cursor() as cursor:
            cursor.execute(statement, for_sqlite(values) if is_sqlite() else values)
            return list(cursor.fetchall())

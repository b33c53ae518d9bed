"""Which tenant the running code acts for. A query on tenant data reads this when it runs, and raises without it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from django.core.exceptions import FullResultSet
from django.db.models import Lookup

_EVERY_TENANT = "*"
_scope: ContextVar[str | None] = ContextVar("tenant_scope", default=None)


class ScopeError(RuntimeError):
    """Code touched tenant data outside that tenant's scope. This is always a bug."""


@contextmanager
def tenant_scope(tenant: str) -> Iterator[None]:
    token = _scope.set(tenant)
    try:
        yield
    finally:
        _scope.reset(token)


def all_tenants() -> AbstractContextManager[None]:
    """Look across tenants, to find out which one something belongs to. Saving still needs a single tenant."""
    return tenant_scope(_EVERY_TENANT)


def scope_now() -> str | None:
    """For sharing resources fairly among tenants. Do not use it to decide access to data."""
    return _scope.get()


def current_tenant() -> str:
    tenant = _scope.get()
    if tenant is None or tenant == _EVERY_TENANT:
        raise ScopeError("No tenant is in scope. Wrap this code in `with tenant_scope(slug):`.")
    return tenant


class InScope(Lookup[Any]):
    """`column = <tenant in scope>`, resolved when the SQL is built.

    Forms and admin classes build querysets at import time, so the tenant cannot be fixed when the queryset is made.
    """

    prepare_rhs = False

    def __init__(self, lhs: Any, rhs: bool = True) -> None:
        super().__init__(lhs, rhs)

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        if _scope.get() == _EVERY_TENANT:
            raise FullResultSet
        column, params = self.process_lhs(compiler, connection)
        return f"{column} = %s", (*params, current_tenant())

"""Django's PostgreSQL engine, made to share its pool among tenants and to work behind a pooler.

Django keeps a connection from a thread's first query until its request ends. Under `borrowing_connections`, this engine
gives it back after each statement or transaction, and takes it from a part of the pool that tenants share fairly. The
rest of the pool is left to the gateway's own short pieces of work.
"""

from functools import cached_property
from typing import Any

from django.db import InternalError, OperationalError
from django.db.backends import utils
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper

from foundation.concurrency.shares import Shares
from foundation.concurrency.threads import patience
from foundation.scope import scope_now

_borrowed = Shares(12)
_TRANSACTION = object()
# The database is read-only, or it has failed in a way that has no code of its own, such as a disk quota.
_OUTAGES = ("25006", "XX000")


class _Errors(DatabaseErrorWrapper):
    """Whenever the database cannot do its work, callers get an OperationalError."""

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        try:
            super().__exit__(kind, error, traceback)
        except InternalError:
            if getattr(error, "sqlstate", None) in _OUTAGES:
                raise OperationalError(*error.args) from error
            raise


class _Cursor(utils.CursorWrapper):
    def __init__(self, cursor: Any, db: "DatabaseWrapper") -> None:
        super().__init__(cursor, db)
        self._use = db.begin_use(object())

    def close(self) -> None:
        try:
            self.cursor.close()
        finally:
            self.db.end_use(self._use)


class _DebugCursor(_Cursor, base.CursorDebugWrapper):
    pass


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The open cursors, and the transaction if there is one.
        self._uses: set[object] = set()
        # The tenant whose share the connection counts against, if it is borrowed.
        self._borrowers: list[str | None] = []

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def connect(self) -> None:
        """Django makes queries of its own on a new connection, which must not give it back."""
        use = self.begin_use(object())
        try:
            super().connect()
        finally:
            self._uses.discard(use)

    def get_new_connection(self, conn_params: Any) -> Any:
        if (seconds := patience.get()) is not None:
            if not _borrowed.take(tenant := scope_now(), seconds):
                raise OperationalError(f"the tenant's share of the connections was in use for {seconds:g} s")
            self._borrowers.append(tenant)
        try:
            return super().get_new_connection(conn_params)
        except BaseException:
            self._give_back()
            raise

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._uses.clear()
            self._give_back()

    def _give_back(self) -> None:
        while self._borrowers:
            _borrowed.give_back(self._borrowers.pop())

    def begin_use(self, use: object) -> object:
        self._uses.add(use)
        return use

    def end_use(self, use: object) -> None:
        if use in self._uses:
            self._uses.remove(use)
            if self._borrowers and not self._uses:
                self.close()

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Django turns autocommit off for the length of each transaction."""
        try:
            super().set_autocommit(autocommit, *args, **kwargs)
        finally:
            if self.autocommit:
                self.end_use(_TRANSACTION)
            elif self.connection is not None:
                self.begin_use(_TRANSACTION)

    def make_cursor(self, cursor: Any) -> Any:
        return _Cursor(cursor, self)

    def make_debug_cursor(self, cursor: Any) -> Any:
        return _DebugCursor(cursor, self)

    def chunked_cursor(self) -> Any:
        """A pooler may send each transaction to another session, so a cursor on the server must not outlast one."""
        return super().chunked_cursor() if self.in_atomic_block else self.cursor()

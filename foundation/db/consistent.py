"""Several queries that all see the database as it was at one moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction


@contextmanager
def consistent_reads() -> Iterator[None]:
    """Outside any transaction. It takes no lock, so it holds up no writer."""
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        with without_write_lock(), transaction.atomic():
            yield
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield


@contextmanager
def without_write_lock() -> Iterator[None]:
    """On an open SQLite connection, a transaction that begins in the block does not take the write lock at once."""
    wrapper: Any = connection
    mode, wrapper.transaction_mode = wrapper.transaction_mode, None
    try:
        yield
    finally:
        wrapper.transaction_mode = mode

"""Crossing between synchronous and asynchronous code, with the tenant scope carried along."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")

_database_threads = ThreadPoolExecutor(8, thread_name_prefix="database")
_background_lock = threading.Lock()
_background_loop: asyncio.AbstractEventLoop | None = None


def release_connection() -> None:
    """Give this thread's PostgreSQL connection back to the pool. Call it before any wait."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


async def in_thread(threads: Executor, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    def run() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            release_connection()

    return await asyncio.get_running_loop().run_in_executor(threads, contextvars.copy_context().run, run)


async def in_database(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a short piece of ORM work. It holds a connection only for as long as it runs."""
    return await in_thread(_database_threads, function, *args, **kwargs)


def in_background(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start work on the process's own event loop, where it outlives the request that started it."""
    global _background_loop
    with _background_lock:
        if _background_loop is None:
            _background_loop = asyncio.new_event_loop()
            threading.Thread(target=_background_loop.run_forever, name="background", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, _background_loop)


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from synchronous code, holding no pooled connection meanwhile."""
    release_connection()
    return in_background(coroutine).result()

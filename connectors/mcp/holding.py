"""The sessions that this process keeps open, and the cap on their number."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import Error as DatabaseError

from connectors.base import LONGEST_QUEUE
from connectors.mcp import mailbox, store, wire
from connectors.mcp.pipes import Pipe, StandingPipe
from connectors.mcp.streamable import HttpLink
from connectors.mcp.wire import Headers, OnMessage
from connectors.models import Connection
from foundation.concurrency import stopping
from foundation.concurrency.loops import PerLoop
from foundation.concurrency.threads import in_background, in_database
from foundation.db import feed
from foundation.net import outbound

# Programs and SSE streams, in each process.
MOST_PER_CONNECTION, MOST_PER_TENANT = 32, 128
# A session must have been unused for this long before it is ended to make room for another.
GRACE_SECONDS = 5.0
_RENEW_SECONDS = 3
_ROOM_SECONDS = 0.2
_LINGER_SECONDS = 1


@dataclass(eq=False)
class Seat:
    """One place under the cap. It has a session once that is open and saved."""

    tenant: str
    connection_id: int
    pipe: Pipe | None = None
    token: UUID | None = None
    users: int = 1
    used_at: float = field(default_factory=time.monotonic)
    keeper: Future[None] | None = None

    def leave(self) -> None:
        with _lock:
            self.users, self.used_at = self.users - 1, time.monotonic()
            if self.pipe is None and self in _seats:
                _seats.remove(self)


_lock = threading.Lock()
_seats: list[Seat] = []
_standing: dict[UUID, StandingPipe] = {}
_keepers = PerLoop[set[asyncio.Task[Any]]](set, lambda tasks: _cancel_all(tasks))


def seat_of(token: UUID) -> Seat | None:
    """If this process holds that session. The caller must `leave` it."""
    with _lock:
        seat = next((seat for seat in _seats if seat.token == token), None)
        if seat:
            seat.users += 1
        return seat


async def new_seat(connection: Connection) -> Seat:
    """Waits for room. The session that has been unused for longest gives way, and its member is told."""
    deadline = time.monotonic() + LONGEST_QUEUE
    while not (seat := _take_seat(connection)):
        if time.monotonic() > deadline:
            raise outbound.NotSent("it was busy with other people's sessions")
        await asyncio.sleep(_ROOM_SECONDS)
    return seat


def _take_seat(connection: Connection) -> Seat | None:
    with _lock:
        tenants = [seat for seat in _seats if seat.tenant == connection.tenant_id]
        own = [seat for seat in tenants if seat.connection_id == connection.pk]
        if full := own if len(own) >= MOST_PER_CONNECTION else tenants if len(tenants) >= MOST_PER_TENANT else None:
            idle = [seat for seat in full if seat.pipe and not (seat.users or seat.pipe.is_busy)]
            oldest = min(idle, key=lambda seat: seat.used_at, default=None)
            if not (oldest and oldest.keeper and time.monotonic() - oldest.used_at >= GRACE_SECONDS):
                return None
            _seats.remove(oldest)
            oldest.keeper.cancel()
        _seats.append(seat := Seat(connection.tenant_id, connection.pk))
        return seat


def hold(seat: Seat, pipe: Pipe, token: UUID) -> None:
    seat.pipe, seat.token = pipe, token
    seat.keeper = in_background(_keep(seat, pipe, token))


async def _keep(seat: Seat, pipe: Pipe, token: UUID) -> None:
    """Renew the lease and serve other processes' calls, until the session ends."""
    courier, renewed_at = mailbox.Courier(pipe), time.monotonic()
    with _until_shutdown():
        try:
            with feed.listen(mailbox.MAIL.of(token)) as listener:
                while not pipe.is_closed:
                    await listener.changed(_RENEW_SECONDS)
                    with suppress(DatabaseError):
                        if time.monotonic() - renewed_at >= _RENEW_SECONDS:
                            if not await in_database(store.renew, token):
                                return
                            renewed_at = time.monotonic()
                        for letter in await in_database(mailbox.take, token):
                            seat.used_at = time.monotonic()
                            await courier.deliver(letter)
        finally:
            with _lock, suppress(ValueError):
                _seats.remove(seat)
            if courier.calls and stopping.has_begun():
                await stopping.let_finish(list(courier.calls.values()), "calls for other processes")
            with suppress(DatabaseError):
                await in_database(store.end, token)
            await pipe.close()


@asynccontextmanager
async def standing_stream(
    token: UUID, link: HttpLink, key: int, headers: Headers, on_message: OnMessage
) -> AsyncIterator[None]:
    """Listen during a call for questions that the server sends outside that call's own stream."""
    pipe = _standing.get(token)
    if is_new := pipe is None:
        pipe = _standing[token] = StandingPipe(link, headers)
    assert pipe is not None
    with pipe.hearing(key, headers, lambda message: on_message(message) if message else None):
        if is_new:
            in_background(_keep_standing(token, pipe))
            # Many servers have no such stream, and another process may have it open.
            with suppress(outbound.OutboundError, wire.HttpRefusal, TimeoutError):
                await asyncio.wait_for(pipe.open(), _LINGER_SECONDS)
        yield


async def _keep_standing(token: UUID, pipe: StandingPipe) -> None:
    """Close it after the call, so that another process can open it, unless the server pings on it and so needs it."""
    with _until_shutdown():
        try:
            await asyncio.sleep(_LINGER_SECONDS)
            while pipe.is_busy or (pipe.was_pinged and not pipe.is_closed):
                await asyncio.sleep(_RENEW_SECONDS if pipe.was_pinged else _LINGER_SECONDS)
                with suppress(DatabaseError):
                    if pipe.was_pinged and not await in_database(store.is_current, token):
                        return
        finally:
            _standing.pop(token, None)
            await pipe.close()


@contextmanager
def _until_shutdown() -> Iterator[None]:
    task, tasks = asyncio.current_task(), _keepers.get()
    assert task is not None
    tasks.add(task)
    try:
        yield
    finally:
        tasks.discard(task)


async def _cancel_all(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(list(tasks))

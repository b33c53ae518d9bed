"""Using a program or an SSE stream that another process holds. The messages travel through the database."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID, uuid4

from django.db import Error as DatabaseError
from django.db.models import Max

from connectors.mcp import store, wire
from connectors.mcp.pipes import Pipe
from connectors.mcp.wire import Headers, OnMessage
from connectors.models import SessionMessage
from foundation.concurrency.threads import in_database
from foundation.db import feed
from foundation.db.feed import Topic
from foundation.net import outbound
from foundation.text import jsontext
from foundation.text.jsontext import JSON

# There is a new message for this address.
MAIL = Topic[UUID](lambda keys: SessionMessage.objects.filter(to__in=keys).values_list("to").annotate(Max("pk")))
_FAULTS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (wire.SessionLost, wire.HttpRefusal, outbound.NotSent, outbound.Unsendable, outbound.NoAnswer)
}
_CHECK_SECONDS = 2


def _post(to: UUID, letter: JSON) -> int:
    key = SessionMessage.objects.create(to=to, text=jsontext.write(letter)).pk
    MAIL.announce(to)
    return key


def _withdraw(key: int) -> bool:
    return bool(SessionMessage.objects.filter(pk=key).delete()[0])


def take(to: UUID) -> list[JSON]:
    waiting = SessionMessage.objects.filter(to=to).order_by("pk")
    return [jsontext.parse(row.text, exact=True) for row in waiting if _withdraw(row.pk)]


@dataclass
class RemoteLink:
    token: UUID

    async def request(self, message: JSON, headers: Headers, on_message: OnMessage, attempt: outbound.Attempt) -> JSON:
        address = uuid4()
        with feed.listen(MAIL.of(address)) as listener:
            attempt.connected = True
            try:
                posted = await in_database(
                    _post, self.token, {"message": message, "headers": headers, "from": str(address)}
                )
            except DatabaseError:
                # It may have committed all the same.
                raise outbound.NoAnswer("Signalbox lost its database while passing it on") from None
            try:
                return await self._response(address, listener, on_message)
            except (outbound.NoAnswer, asyncio.CancelledError) as error:
                # If the request is still there, the holder never saw it.
                with suppress(DatabaseError):
                    attempt.connected = not await in_database(_withdraw, posted)
                if attempt.connected or isinstance(error, asyncio.CancelledError):
                    raise
                raise wire.SessionLost from None

    async def _response(self, address: UUID, listener: feed.Listener, on_message: OnMessage) -> JSON:
        while True:
            await listener.changed(_CHECK_SECONDS)
            with suppress(DatabaseError):
                is_held = await in_database(store.is_current, self.token)
                if response := _response_among(await in_database(take, address), on_message):
                    return response
                if not is_held:
                    raise outbound.NoAnswer("the process that held its session has stopped")

    async def send(self, message: JSON, headers: Headers) -> None:
        with suppress(DatabaseError):
            await in_database(_post, self.token, {"message": message, "headers": headers})


def _response_among(letters: list[JSON], on_message: OnMessage) -> JSON | None:
    for letter in letters:
        if "fault" in letter:
            raise _FAULTS[letter["fault"]](*letter["details"])
        if wire.is_response(letter["message"]):
            return dict(letter["message"])
        on_message(letter["message"])
    return None


class Courier:
    """The holder's side: it carries other processes' messages to the pipe, and the answers back."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self.calls: dict[int, asyncio.Task[None]] = {}

    async def deliver(self, letter: JSON) -> None:
        message = letter["message"]
        if "from" in letter:
            self.calls[message["id"]] = task = asyncio.create_task(self._carry(letter))
            task.add_done_callback(lambda _: self.calls.pop(message["id"]))
            return
        if message.get("method") == "notifications/cancelled" and (
            call := self.calls.get(message["params"]["requestId"])
        ):
            call.cancel()
        with suppress(*_FAULTS.values()):
            await self._pipe.send(message, letter["headers"])

    async def _carry(self, letter: JSON) -> None:
        outgoing: asyncio.Queue[JSON] = asyncio.Queue()

        def pass_on(message: JSON) -> None:
            if outgoing.qsize() < 100 or "id" in message:
                outgoing.put_nowait({"message": message})

        async def call() -> None:
            try:
                # Longer than a connection's longest timeout and the wait for an answer together.
                async with asyncio.timeout(3 * 3600):
                    response = await self._pipe.request(
                        letter["message"], letter["headers"], pass_on, outbound.Attempt()
                    )
                outgoing.put_nowait({"message": response, "last": True})
            except TimeoutError:
                outgoing.put_nowait({"fault": "NoAnswer", "details": ["no answer came"], "last": True})
            except tuple(_FAULTS.values()) as fault:
                outgoing.put_nowait({"fault": type(fault).__name__, "details": fault.args, "last": True})

        async with asyncio.TaskGroup() as group:
            group.create_task(call())
            back: JSON = {}
            while "last" not in back:
                await in_database(_post, UUID(letter["from"]), back := await outgoing.get())

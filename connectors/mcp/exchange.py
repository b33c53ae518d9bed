"""One request to a server, with its rounds and questions, and what a failure says about whether it had an effect."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from mcp_types import LOG_LEVEL_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED

from connectors.auth.credentials import Credential
from connectors.base import Invocation, Outcome, Reply, text_block
from connectors.http.replies import refusal
from connectors.mcp import handshake, holding, wire
from connectors.mcp.questions import Asker, Unanswered, link_first
from connectors.mcp.sessions import Session
from connectors.mcp.streamable import HttpLink
from connectors.models import Connection
from foundation.concurrency.loops import BackgroundTasks
from foundation.net import outbound
from foundation.text.jsontext import JSON

_MAX_ROUNDS = 10
_MOST_OPEN_QUESTIONS = 10
_FAULTS = (outbound.OutboundError, wire.HttpRefusal, wire.SessionLost)
_farewells = BackgroundTasks("cancellations")


class Failure(Exception):
    def __init__(self, reply: Reply, code: int | None = None) -> None:
        self.reply, self.code = reply, code


class Exchange:
    def __init__(
        self, connection: Connection, session: Session, credential: Credential, invocation: Invocation
    ) -> None:
        self._connection, self._session, self._invocation = connection, session, invocation
        self._headers = invocation.headers | credential.headers
        self._asker = Asker(connection.name, invocation, credential.secrets, self._waiting_for_a_person)
        self._attempt, self._rounds, self._people_asked = outbound.Attempt(), 0, 0

    @property
    def capabilities(self) -> list[str]:
        return self._session.server.capabilities

    @property
    def is_modern(self) -> bool:
        return self._session.server.version == wire.MODERN

    @property
    def _has_begun(self) -> bool:
        """Once the server has asked something or wanted another round, no later refusal shows that it did nothing."""
        return self._rounds > 1 or bool(self._asker.asked)

    async def request(self, method: str, params: JSON, headers: wire.Headers | None = None) -> JSON:
        """The result. Raises Failure, or SessionLost if nothing was done."""
        name, seconds = self._connection.name, self._connection.seconds
        self._attempt, self._rounds = outbound.Attempt(), 0
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                return await self._in_rounds(method, params, headers or {})
        except Unanswered as unanswered:
            raise Failure(Reply(Outcome.ASKING, questions=unanswered.questions)) from None
        except TimeoutError:
            raise Failure(self._silence(f"no answer came within {seconds:g} s")) from None
        except wire.SessionLost:
            if not self._has_begun:
                raise
            raise Failure(self._silence("its session ended")) from None
        except wire.HttpRefusal as refused:
            words = [text_block(refused.words)] if refused.words else []
            if self._has_begun:
                raise Failure(self._silence(f"it then answered HTTP {refused.status}", words)) from None
            raise Failure(
                replace(refusal(refused.status, words, refused.retry_after), status=refused.status), refused.code
            ) from None
        except outbound.OutboundError as error:
            if isinstance(error, outbound.NotSent) and not self._has_begun:
                raise Failure(Reply.not_sent(name, error)) from None
            raise Failure(self._silence(str(error))) from None

    async def _in_rounds(self, method: str, params: JSON, headers: wire.Headers) -> JSON:
        more: JSON = {}
        while self._rounds < _MAX_ROUNDS:
            self._rounds += 1
            response = await self._send(message := wire.request(method, params | more), headers)
            if "result" in response and str(response.get("id")) != str(message["id"]):
                raise Failure(self._silence("it answered another request"))
            if not isinstance(result := response.get("result"), dict):
                raise self._failure(response.get("error"))
            if (kind := result.get("resultType", "complete")) == "complete":
                return result
            if kind != "input_required":
                raise Failure(self._silence("it answered with a kind of result that Signalbox did not ask for"))
            more = {"requestState": result["requestState"]} if "requestState" in result else {}
            if isinstance(asked := result.get("inputRequests"), dict) and asked:
                more["inputResponses"] = {key: await self._answer_or_fail(question) for key, question in asked.items()}
            else:
                await asyncio.sleep(0.05 * self._rounds)
        raise Failure(self._silence(f"it still wanted another round after {_MAX_ROUNDS}"))

    async def _send(self, message: JSON, headers: wire.Headers) -> JSON:
        session, invocation = self._session, self._invocation
        meta = {"traceparent": invocation.traceparent, "progressToken": message["id"]}
        if self.is_modern and invocation.can_relay("logging"):
            meta[LOG_LEVEL_META_KEY] = "debug"
        message["params"]["_meta"] = meta
        message, own = handshake.stamped(message, session.server.version, self._asker.capabilities)
        base = self._headers | {"MCP-Protocol-Version": session.server.version}
        answering: set[asyncio.Task[None]] = set()
        try:
            async with asyncio.TaskGroup() as group:

                def on_message(received: JSON) -> None:
                    params = received.get("params")
                    if "id" not in received:
                        self._asker.notified(received.get("method"), params if isinstance(params, dict) else {})
                    elif len(answering) < _MOST_OPEN_QUESTIONS and not is_over:
                        answering.add(task := group.create_task(self._respond(received, base)))
                        task.add_done_callback(answering.discard)

                is_over = False
                try:
                    async with self._listening(message["id"], base, on_message):
                        return await session.link.request(
                            message, headers | self._headers | own, on_message, self._attempt
                        )
                finally:
                    is_over = True
                    for task in answering:
                        task.cancel()
        except BaseException as error:
            cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error
            if isinstance(cause, asyncio.CancelledError | Unanswered):
                self._cancel(message["id"], base)
            raise cause from None

    def _listening(
        self, key: int, headers: wire.Headers, on_message: wire.OnMessage
    ) -> AbstractAsyncContextManager[None]:
        row, link = self._session.row, self._session.link
        if row and row.token and isinstance(link, HttpLink) and self._asker.capabilities:
            return holding.standing_stream(row.token, link, key, headers, on_message)
        return nullcontext()

    async def _respond(self, asked: JSON, headers: wire.Headers) -> None:
        result = {} if asked.get("method") == "ping" else await self._answer(asked)
        with suppress(*_FAULTS):
            await self._session.link.send(wire.response_to(asked, result), headers)

    async def _answer(self, question: Any) -> JSON | None:
        return await self._asker.answer(question) if isinstance(question, dict) else None

    @contextmanager
    def _waiting_for_a_person(self) -> Iterator[None]:
        """The time that a person takes does not count against the server's timeout."""
        self._people_asked += 1
        # The deadline cannot be moved once it has passed.
        with suppress(RuntimeError):
            self._deadline.reschedule(None)
        try:
            yield
        finally:
            self._people_asked -= 1
            with suppress(RuntimeError):
                if not self._people_asked:
                    self._deadline.reschedule(asyncio.get_running_loop().time() + self._connection.seconds)

    async def _answer_or_fail(self, question: Any) -> JSON:
        if (answer := await self._answer(question)) is None:
            raise Failure(self._silence("it asked for something that this host cannot give"))
        return answer

    def _cancel(self, key: int, headers: wire.Headers) -> None:
        """In 2026-07-28 over HTTP, closing the request's connection has said so already."""
        server, link = self._session.server, self._session.link

        async def send() -> None:
            with suppress(*_FAULTS, TimeoutError):
                await asyncio.wait_for(
                    link.send(wire.notification("notifications/cancelled", {"requestId": key}), headers), 3
                )

        if server.keeps_session:
            _farewells.start(send())

    def _failure(self, error: Any) -> Failure:
        if not isinstance(error, dict) or type(code := error.get("code")) is not int:
            return Failure(self._silence("it did not answer in MCP"))
        words = [text_block(str(error.get("message", "")))]
        if code == URL_ELICITATION_REQUIRED and not self._has_begun:
            return Failure(link_first(self._connection.name, error))
        if code in (INVALID_PARAMS, METHOD_NOT_FOUND) and not self._has_begun:
            return Failure(Reply(Outcome.FAILED, f"The server refused it (error {code}).", words), code)
        return Failure(
            Reply(Outcome.UNKNOWN, f"The server failed (error {code}).", words, transient=True, reported_error=True),
            code,
        )

    def _silence(self, why: str, content: list[JSON] | None = None) -> Reply:
        name = self._connection.name
        if self._attempt.connected or self._has_begun:
            return Reply(Outcome.UNKNOWN, f"The request went to {name}, but {why}.", content or [], transient=True)
        return Reply.not_sent(name, why)

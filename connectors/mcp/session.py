"""One session with an upstream server, for one caller and one call.

Nothing is kept between calls. So no two users can share a session, any instance can make the call, and a server that
restarted or hung needs no recovery.
"""

import asyncio
import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, ElicitationCapability, ElicitResult, Implementation, ListRootsResult
from mcp_types.jsonrpc import (
    CONNECTION_CLOSED,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    REQUEST_TIMEOUT,
    URL_ELICITATION_REQUIRED,
)

from connectors.auth.credentials import Credential
from connectors.base import LONGEST_QUEUE, Invocation, Outcome, Progress, Reply, text_block
from connectors.http.replies import refusal
from connectors.mcp.transport import GuardedTransport
from connectors.models import Connection
from foundation.concurrency.loops import PerLoop
from foundation.net import outbound
from foundation.text import jsontext
from foundation.text.jsontext import JSON, digest
from foundation.text.masking import scrub

_MAX_PROCESSES = 8
_GOODBYE_SECONDS = 3
_MAX_LINKS = 5
_IDENTITY = Implementation(name="signalbox", version="1")
_processes: PerLoop[defaultdict[int, asyncio.Semaphore]] = PerLoop(
    lambda: defaultdict(lambda: asyncio.Semaphore(_MAX_PROCESSES))
)


def as_json(model: Any) -> JSON:
    """Through our own parser, so that it holds nothing that could not be stored."""
    return dict(jsontext.parse(json.dumps(model.model_dump(mode="json", by_alias=True, exclude_none=True))))


class Session:
    def __init__(self, connection: Connection, credential: Credential, invocation: Invocation, headers: JSON) -> None:
        self._headers = headers | invocation.headers | credential.headers
        self._connection, self._credential, self._invocation = connection, credential, invocation
        self._url = credential.added_to(connection.whole_url(connection.url))
        self.transport = GuardedTransport(connection.egress, repeatable=not invocation.is_write)
        self._deadline = anyio.CancelScope()
        self._asked: Counter[str] = Counter()
        self._has_begun = False
        self._reply: Reply | None = None

    async def run(self, work: Callable[[Client], Awaitable[Reply]]) -> Reply:
        """Every failure comes back as a reply."""
        connection = self._connection
        room = _processes.get()[connection.pk] if connection.command and not self._invocation.skips_queue else None
        try:
            if room:
                await asyncio.wait_for(room.acquire(), LONGEST_QUEUE)
        except TimeoutError:
            return Reply.not_sent(connection.name, "it was busy with other calls")
        # The client relies on anyio's cancellation, and only then tells the server that a call is cancelled.
        outer = anyio.CancelScope()
        talk = asyncio.ensure_future(self._talk(work, outer))
        if room:
            talk.add_done_callback(lambda _: room.release())
        try:
            await asyncio.shield(talk)
        except asyncio.CancelledError:
            (self._deadline if self._has_begun else outer).cancel()
            raise
        assert self._reply is not None
        return self._reply

    async def _talk(self, work: Callable[[Client], Awaitable[Reply]], outer: anyio.CancelScope) -> None:
        outer.deadline = anyio.current_time() + self._connection.seconds
        try:
            with outer:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(await self._client(stack))
                    outer.deadline = float("inf")
                    try:
                        with self._deadline:
                            self._reply = await self._begin(work, client)
                    except Exception as error:
                        self._reply = self._reply or self._failure(error)
                    outer.deadline = anyio.current_time() + _GOODBYE_SECONDS
        except Exception as error:
            self._reply = self._reply or self._failure(error)
        self._reply = self._reply or self._silence(f"no answer came within {self._connection.seconds:g} s")

    async def _begin(self, work: Callable[[Client], Awaitable[Reply]], client: Client) -> Reply:
        if not await self._invocation.may_send():
            return Reply.withheld()
        self._has_begun, self._deadline.deadline = True, anyio.current_time() + self._connection.seconds
        self.transport.attempts.clear()
        return await work(client)

    async def _client(self, stack: AsyncExitStack) -> Client:
        connection, modes = self._connection, self._invocation.ask_modes
        if connection.command:
            variables = {name: os.environ[name] for name in connection.pass_env if name in os.environ}
            server = StdioServerParameters(command=connection.command[0], args=connection.command[1:], env=variables)
            transport = stdio_client(server, errlog=subprocess.DEVNULL)  # type: ignore[arg-type]
        else:
            http = httpx2.AsyncClient(transport=self.transport, headers=self._headers, timeout=None, trust_env=False)
            transport = streamable_http_client(self._url, http_client=await stack.enter_async_context(http))
        can_relay = self._invocation.can_relay
        return Client(
            transport,
            client_info=_IDENTITY,
            elicitation_callback=self._elicit if modes else None,
            elicitation_capabilities=ElicitationCapability.model_validate({mode: {} for mode in modes}),
            sampling_callback=self._sample if can_relay("sampling") else None,
            list_roots_callback=self._list_roots if can_relay("roots") else None,
            logging_callback=self._log if can_relay("logging") else None,
            log_level="debug" if can_relay("logging") else None,
            validate_tool_results=False,
            cache=None,
        )

    async def on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        self._invocation.report(Progress(progress, total, scrub(message or "", self._credential.secrets)))

    async def _log(self, params: Any) -> None:
        self._invocation.log(params.level, scrub(as_json(params).get("data"), self._credential.secrets))

    async def _sample(self, context: Any, params: Any) -> CreateMessageResult:
        return CreateMessageResult.model_validate(await self._ask("sampling/createMessage", as_json(params)))

    async def _list_roots(self, context: Any) -> ListRootsResult:
        return ListRootsResult.model_validate(await self._ask("roots/list", {}))

    async def _elicit(self, context: Any, params: Any) -> ElicitResult:
        signed = as_json(params) | {"message": f"{self._connection.name}: {params.message}"}
        return ElicitResult.model_validate(await self._ask("elicitation/create", signed))

    async def _ask(self, method: str, params: JSON) -> JSON:
        asked = {key: value for key, value in params.items() if key not in ("_meta", "elicitationId", "task")}
        question = {"method": method, "params": scrub(asked, self._credential.secrets)}
        shape = digest([method, asked.get("mode"), asked.get("requestedSchema")])[:12]
        self._asked[shape] += 1
        key = f"{shape}-{self._asked[shape]}"
        if key in self._invocation.answers:
            return dict(self._invocation.answers[key])
        if self._invocation.ask is None:
            # A read is given up, and made again once there is an answer.
            self._reply = self._reply or Reply(Outcome.ASKING, questions={key: question})
            self._deadline.cancel()
            await anyio.sleep_forever()
        assert self._invocation.ask is not None
        # A write must not be sent again, so it waits here, and the time that a person takes is not the server's.
        self._deadline.deadline = float("inf")
        try:
            return await self._invocation.ask(key, question)
        finally:
            self._deadline.deadline = anyio.current_time() + self._connection.seconds

    def _failure(self, error: Exception) -> Reply:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        status, fault = self.transport.status, self.transport.fault
        words = [text_block(error.message)] if isinstance(error, MCPError) else []
        code = error.code if isinstance(error, MCPError) and self._has_begun else 0
        # Once the server has asked for another round it has begun, whatever happens to a later request.
        if not self._asked and self.transport.calls < 2:
            if isinstance(fault, outbound.NotSent):
                return Reply.not_sent(self._connection.name, fault)
            if isinstance(error, MCPError) and code == URL_ELICITATION_REQUIRED:
                return self._link_first(error)
            if status and status >= 300 and (self._has_begun or 400 <= status < 500):
                return refusal(status, words, self.transport.retry_after)
            if code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                return Reply(Outcome.FAILED, f"The server refused it (error {code}).", words)
        # The SDK uses these two itself, for an answer that did not come.
        if code and code not in (CONNECTION_CLOSED, REQUEST_TIMEOUT) and not fault:
            return Reply(
                Outcome.UNKNOWN, f"The server failed (error {code}).", words, transient=True, reported_error=True
            )
        return self._silence(str(fault or "it failed, or did not answer in MCP"), words)

    def _link_first(self, error: MCPError) -> Reply:
        """The server did not take the call, because the user must open a page first."""
        name, listed = self._connection.name, error.data.get("elicitations") if isinstance(error.data, dict) else None
        links = [
            {"mode": "url", "message": f"{name}: {item.get('message', '')}", "url": item["url"]}
            for item in (listed[:_MAX_LINKS] if isinstance(listed, list) else ())
            if isinstance(item, dict) and re.fullmatch(r"https?://[!-~]+", str(item.get("url")))
        ]
        content = [text_block(f"{link['message']} {link['url']}") for link in links] or [text_block(error.message)]
        questions = {f"open-{n}": {"method": "elicitation/create", "params": link} for n, link in enumerate(links, 1)}
        return Reply(
            Outcome.FAILED, f"{name} did not run it: the user must open a link first.", content, questions=questions
        )

    def _silence(self, why: str, content: list[JSON] | None = None) -> Reply:
        name = self._connection.name
        if self._has_begun and (self._connection.command or any(one.connected for one in self.transport.attempts)):
            return Reply(Outcome.UNKNOWN, f"The request went to {name}, but {why}.", content or [], transient=True)
        return Reply.not_sent(name, why)

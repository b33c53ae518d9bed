"""One session with an upstream server, for one caller and one call.

Nothing is kept between calls. So no two users can share a session, any instance can make the call, and a server that
restarted or hung needs no recovery.
"""

import asyncio
import json
import os
import subprocess
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_types import CreateMessageResult, ElicitationCapability, ElicitResult, Implementation, ListRootsResult
from mcp_types.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND

from connectors.base import Invocation, Outcome, Progress, Reply, text_block
from connectors.credentials import Credential
from connectors.http.replies import refusal
from connectors.mcp.transport import GuardedTransport
from connectors.models import Connection
from foundation import jsontext, outbound
from foundation.jsontext import JSON, digest
from foundation.text import scrub

_MAX_PROCESSES = 8
_GOODBYE_SECONDS = 3
_IDENTITY = Implementation(name="signalbox", version="1")
_processes: Counter[int] = Counter()


def as_json(model: Any) -> JSON:
    """Through our own parser, so that it holds nothing that could not be stored."""
    return dict(jsontext.parse(json.dumps(model.model_dump(mode="json", by_alias=True, exclude_none=True))))


class Session:
    def __init__(self, connection: Connection, credential: Credential, invocation: Invocation, headers: JSON) -> None:
        self._headers = headers | invocation.headers | credential.headers
        self._connection, self._credential, self._invocation = connection, credential, invocation
        self._transport = GuardedTransport(connection.tenant.reach, repeatable=not invocation.is_write)
        self._deadline = anyio.CancelScope()
        self._asked: Counter[str] = Counter()
        self._has_begun = False
        self._reply: Reply | None = None

    async def run(self, work: Callable[[Client], Awaitable[Reply]]) -> Reply:
        """Every failure comes back as a reply."""
        connection = self._connection
        if connection.command and _processes[connection.pk] >= _MAX_PROCESSES:
            return Reply(Outcome.FAILED, f"{connection.name} is busy with other calls. Try again.", transient=True)
        _processes[connection.pk] += 1
        # The client relies on anyio's cancellation, and only then tells the server that a call is cancelled.
        outer = anyio.CancelScope()
        talk = asyncio.ensure_future(self._talk(work, outer))
        talk.add_done_callback(lambda _: _processes.subtract([connection.pk]))
        try:
            await asyncio.shield(talk)
        except asyncio.CancelledError:
            (self._deadline if self._has_begun else outer).cancel()
            raise
        assert self._reply is not None
        return self._reply

    async def _talk(self, work: Callable[[Client], Awaitable[Reply]], outer: anyio.CancelScope) -> None:
        self._deadline.deadline = outer.deadline = anyio.current_time() + self._connection.seconds
        try:
            with outer:
                async with AsyncExitStack() as stack:
                    client = await stack.enter_async_context(await self._client(stack))
                    self._has_begun, outer.deadline = True, float("inf")
                    try:
                        with self._deadline:
                            self._reply = await work(client)
                    except Exception as error:
                        self._reply = self._reply or self._failure(error)
                    outer.deadline = anyio.current_time() + _GOODBYE_SECONDS
        except Exception as error:
            self._reply = self._reply or self._failure(error)
        self._reply = self._reply or self._silence(f"no answer came within {self._connection.seconds:g} s")

    async def _client(self, stack: AsyncExitStack) -> Client:
        connection, modes = self._connection, self._invocation.ask_modes
        if connection.command:
            variables = {name: os.environ[name] for name in connection.pass_env if name in os.environ}
            server = StdioServerParameters(command=connection.command[0], args=connection.command[1:], env=variables)
            transport = stdio_client(server, errlog=subprocess.DEVNULL)  # type: ignore[arg-type]
        else:
            http = httpx2.AsyncClient(transport=self._transport, headers=self._headers, timeout=None, trust_env=False)
            transport = streamable_http_client(connection.url, http_client=await stack.enter_async_context(http))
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
        status, fault = self._transport.status, self._transport.fault
        words = [text_block(error.message)] if isinstance(error, MCPError) else []
        # Once the server has asked for another round it has begun, whatever happens to a later request.
        if not self._asked and self._transport.calls < 2:
            if isinstance(fault, outbound.NotSent):
                return Reply(Outcome.FAILED, f"Nothing was sent to {self._connection.name}: {fault}.", transient=True)
            if status and status >= 300 and (self._has_begun or 400 <= status < 500):
                return refusal(status, words)
            if self._has_begun and isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                return Reply(Outcome.FAILED, f"The server refused it (error {error.code}).", words)
        return self._silence(str(fault or "it failed, or did not answer in MCP"), words)

    def _silence(self, why: str, content: list[JSON] | None = None) -> Reply:
        name = self._connection.name
        if self._has_begun:
            return Reply(Outcome.UNKNOWN, f"The request went to {name}, but {why}.", content or [], transient=True)
        return Reply(Outcome.FAILED, f"Nothing was sent to {name}: {why}.", transient=True)

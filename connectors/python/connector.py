"""Running a Python tool."""

import asyncio
import inspect
import json
import logging
import traceback
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from connectors.base import Invocation, Outcome, Reply, text_block
from connectors.python.content import Content
from connectors.python.context import Context, InputNeeded, Stale, ToolError
from connectors.python.registry import PythonTool
from foundation.jsontext import JSON
from foundation.threads import FairThreads, in_thread

logger = logging.getLogger(__name__)

# Apart from the gateway's database threads, so that slow tools cannot hold up other calls.
_tool_threads = FairThreads(64, "tool")


@dataclass(frozen=True)
class PythonConnector:
    tool: PythonTool
    may_resend: bool = False

    def check(self, arguments: JSON) -> None:
        """Arguments that fit the schema can always be passed."""

    async def call(self, invocation: Invocation) -> Reply:
        deadline = asyncio.timeout(self.tool.timeout)
        try:
            arguments = self._arguments(invocation)
            async with deadline:
                if inspect.iscoroutinefunction(self.tool.function):
                    return _success(await self.tool.function(**arguments))
                return _success(await in_thread(_tool_threads, self.tool.function, **arguments))
        except (Exception, InputNeeded) as error:
            if deadline.expired():
                return Reply(Outcome.UNKNOWN, f"The tool did not finish within {self.tool.timeout:g} s.")
            return self._failure(error, Outcome.UNKNOWN)

    def call_in_transaction(self, invocation: Invocation) -> Reply:
        """Run an atomic tool inside the caller's transaction. Unless it succeeds, all that it did is undone."""
        try:
            with transaction.atomic():
                reply = _success(self.tool.function(**self._arguments(invocation)))
                if connection.vendor == "postgresql":
                    # A deferred constraint must fail here as the tool's error, not later as the gateway's.
                    connection.check_constraints()
                return reply
        except (Exception, InputNeeded) as error:
            return self._failure(error, Outcome.FAILED)

    def _arguments(self, invocation: Invocation) -> dict[str, Any]:
        try:
            arguments = dict(self.tool.parameters.model_validate(invocation.arguments))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise ToolError("; ".join(faults)) from None
        if self.tool.context_parameter:
            arguments[self.tool.context_parameter] = Context(invocation)
        return arguments

    def _failure(self, error: BaseException, unexpected: Outcome) -> Reply:
        match error:
            case InputNeeded():
                return Reply(Outcome.ASKING, questions=error.questions)
            case Stale():
                return Reply(Outcome.STALE, "The tool found that the object has changed.", [text_block(str(error))])
            case ToolError():
                return Reply(Outcome.FAILED, "The tool refused the call.", [text_block(str(error))])
        # The exception's message may quote an argument, so only its type and place are logged.
        place = "".join(traceback.format_tb(error.__traceback__))
        logger.error("Python tool %s raised %s\n%s", self.tool.name, type(error).__name__, place)
        return Reply(unexpected, "The tool raised an unexpected error, which is in the server's log.")


def _block(part: Any) -> JSON:
    return part.block() if isinstance(part, Content) else text_block(str(part))


def _success(value: Any) -> Reply:
    if value is None or isinstance(value, str):
        return Reply(Outcome.SUCCEEDED, content=[text_block("Done." if value is None else value)])
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, Content) for part in parts):
        return Reply(Outcome.SUCCEEDED, content=[_block(part) for part in parts])
    data = to_jsonable_python(value, inf_nan_mode="null")
    return Reply(Outcome.SUCCEEDED, content=[text_block(json.dumps(data, ensure_ascii=False))], data=data)

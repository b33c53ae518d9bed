"""A call whose tool has been found. The pipeline's later steps share it."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from catalog.compiled.tools import CompiledTool
from connectors.models import Connection
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK
from gateway.calls.admission import Admission
from gateway.calls.call import LONGEST_WAIT, Call, Questions
from gateway.calls.outcomes import CallOutcome, Stop
from gateway.operations.results import OperationView
from gateway.upstream.results import error_result

_WAIT_BEFORE_TASK = 5.0

# A tool result, the status of the call's operation, or questions for the caller.
Answer = JSON | OperationView | Questions


def seconds_left(call: Call, *, long_running: bool = False) -> float:
    """How much longer the caller may be kept waiting for an operation's outcome."""
    patience = LONGEST_WAIT if not call.takes_task else 0 if long_running else _WAIT_BEFORE_TASK
    return call.started + patience - time.perf_counter()


@dataclass(slots=True)
class ToolCall:
    call: Call
    admission: Admission
    tool: CompiledTool

    @property
    def connections(self) -> list[Connection | None]:
        """Its own, and that of the tool which reads its object's version."""
        reader = self.admission.catalog.version_reader(self.tool) if self.tool.versioning else None
        return [self.tool.row.connection, reader.row.connection if reader else None]

    @property
    def seconds_left(self) -> float:
        return seconds_left(self.call, long_running=self.tool.row.long_running)

    def outcome(
        self,
        name: str,
        answer: Answer | BaseException | Callable[[], Awaitable[Answer]],
        *,
        target: str = "",
        **data: Any,
    ) -> CallOutcome[Answer]:
        return CallOutcome(name, answer, {"tool_version": self.tool.row.version, **data}, target=target)

    def invalid(self, refusal: Refused) -> Stop:
        """For a mistake that the model can correct. Values under unknown names may be secrets, so they are masked."""
        known = self.tool.input_schema.get("properties", {})
        masked = {
            name: value if name in known else MASK for name, value in self.tool.masked(self.call.arguments).items()
        }
        return Stop(
            self.outcome("invalid", error_result(str(refusal)), arguments=masked, rule=None, detail=str(refusal))
        )

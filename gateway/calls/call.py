"""A request on its way through the pipeline."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from connectors.base import Invocation, Progress
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from foundation.tracing import continue_trace
from tenants.actors import Principal

# Hosts give up on a call after about a minute.
LONGEST_WAIT = 45.0


class TaskRequired(Refused):
    """The tool runs only for a caller that can be handed a task."""


@dataclass(frozen=True)
class Questions:
    """A call needs these answered. The caller asks them, then repeats the call with the answers."""

    requests: JSON
    # What to say instead to a caller who cannot be asked.
    otherwise: str = ""


@dataclass(slots=True)
class Call:
    principal: Principal
    name: str
    arguments: JSON = field(default_factory=dict)
    traceparent: str = field(default_factory=continue_trace)
    # Answers to the questions that an earlier round of this call asked.
    answers: JSON = field(default_factory=dict)
    # Whether the caller can be handed a task instead of being kept waiting.
    takes_task: bool = False
    # The modes of elicitation that the caller declared.
    ask_modes: tuple[str, ...] = ()
    report: Callable[[Progress], None] = lambda progress: None
    # Which of logging, roots and sampling the caller declared, and where log messages go.
    declared: tuple[str, ...] = ()
    log: Callable[[str, Any], None] = lambda level, data: None
    # Checks the caller's token again, and raises if it no longer works.
    authenticate: Callable[[], Awaitable[object]] | None = None
    started: float = field(default_factory=time.perf_counter)

    def invocation(self, arguments: JSON, relays: Collection[str] = ()) -> Invocation:
        asking: JSON = {"answers": self.answers, "ask_modes": self.ask_modes}
        asking |= {"relays": relays, "declared": self.declared, "log": self.log}
        return Invocation(
            self.principal.actor, arguments, self.traceparent, report=self.report, on_session_loss="note", **asking
        )

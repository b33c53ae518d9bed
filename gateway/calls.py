"""A request on its way through the pipeline."""

import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from audit.log import Entry
from connectors.base import Progress
from foundation.jsontext import JSON
from foundation.problems import Refused
from tenants.actors import Principal

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-([0-9a-f]{2})")

# Hosts give up on a call after about a minute.
LONGEST_WAIT = 45.0


class NotFound(Refused):
    """It does not exist, or it is not for this caller. The two look the same."""


def continue_trace(parent: Any = None) -> str:
    """A W3C traceparent for our own span: in the caller's trace if it sent a valid one, otherwise in a new trace."""
    match = _TRACEPARENT.fullmatch(parent) if isinstance(parent, str) else None
    trace, flags = match.groups() if match else (secrets.token_hex(16), "00")
    return f"00-{trace}-{secrets.token_hex(8)}-{flags}"


def trace_id(traceparent: str) -> str:
    return traceparent[3:35]


@dataclass(frozen=True)
class Call:
    principal: Principal
    name: str
    arguments: JSON = field(default_factory=dict)
    traceparent: str = field(default_factory=continue_trace)
    # Answers to the questions that an earlier round of this call asked.
    answers: JSON = field(default_factory=dict)
    # Whether the caller can be handed a task instead of being kept waiting.
    takes_task: bool = False
    report: Callable[[Progress], None] = lambda progress: None
    started: float = field(default_factory=time.perf_counter)

    def entry(self, action: str, outcome: str, *, target: str = "", operation: str = "", **data: Any) -> Entry:
        timing = {"duration_ms": round((time.perf_counter() - self.started) * 1000, 1)}
        return Entry(
            action,
            actor=self.principal.actor.email,
            client=self.principal.client_id,
            subject=self.name,
            target=target,
            operation=operation,
            outcome=outcome,
            data={**data, **timing, "trace_id": trace_id(self.traceparent)},
        )

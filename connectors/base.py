"""What the gateway hands to any connector, and what it gets back."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Protocol

from foundation.jsontext import JSON
from foundation.text import scrub
from tenants.actors import Actor


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"  # It certainly had no effect.
    STALE = "stale"  # The service refused it because the object has another version.
    UNKNOWN = "unknown"  # It may have had an effect.
    ASKING = "asking"  # It has done nothing yet, and needs answers first.


@dataclass(slots=True)
class Progress:
    done: float
    total: float | None = None
    message: str = ""


@dataclass(slots=True)
class Invocation:
    actor: Actor
    arguments: JSON
    traceparent: str
    # These are set for a write.
    idempotency_key: str = ""
    version: str | int | None = None
    if_match: bool = False
    # Answers to the questions that earlier attempts asked, by key.
    answers: JSON = field(default_factory=dict)
    report: Callable[[Progress], None] = lambda progress: None
    # The modes of elicitation that can reach the caller, and for an operation, a way to wait for an answer.
    ask_modes: tuple[str, ...] = ()
    ask: Callable[[str, JSON], Awaitable[JSON]] | None = None
    # Of logging, roots and sampling: those that an admin allowed this source, and those that the host declared.
    relays: Collection[str] = ()
    declared: Collection[str] = ()
    log: Callable[[str, Any], None] = lambda level, data: None

    def can_relay(self, feature: str) -> bool:
        return feature in self.relays and feature in self.declared

    @property
    def is_write(self) -> bool:
        return bool(self.idempotency_key)

    @property
    def headers(self) -> dict[str, str]:
        headers = {"traceparent": self.traceparent}
        if self.is_write:
            headers["Idempotency-Key"] = self.idempotency_key
        if self.if_match:
            version = str(self.version)
            headers["If-Match"] = version if version.startswith(('"', 'W/"')) else f'"{version}"'
        return headers


@dataclass(slots=True)
class Reply:
    outcome: Outcome
    # A few words of our own on what went wrong. They go into the audit log; the service's words never do.
    reason: str = ""
    # MCP content blocks, and the same information as a JSON value.
    content: list[JSON] = field(default_factory=list)
    data: Any = None
    etag: str | None = None
    # MCP input requests by key.
    questions: JSON = field(default_factory=dict)
    # The service was unreachable or overloaded, and may well answer later.
    transient: bool = False
    # It did not accept the credential.
    unauthorized: bool = False
    # The HTTP status of an HTTP tool's failure, if a response came.
    status: int = 0

    @property
    def is_healthy(self) -> bool:
        """Whether the service did its part, even if that was to refuse this one call."""
        return not (self.transient or self.unauthorized)

    def without(self, secrets: Collection[str]) -> "Reply":
        if not secrets:
            return self
        # Images and sound are base64, where a match would be chance and a mask would break them.
        content = [block if "data" in block else scrub(block, secrets) for block in self.content]
        rest = {name: scrub(getattr(self, name), secrets) for name in ("reason", "data", "questions")}
        return replace(self, content=content, **rest)


def text_block(text: str) -> JSON:
    return {"type": "text", "text": text}


class Connector(Protocol):
    @property
    def may_resend(self) -> bool:
        """Whether a write that may have arrived can safely be sent again."""

    def check(self, arguments: JSON) -> None:
        """Raise Refused if the arguments could never be sent."""

    async def call(self, invocation: Invocation) -> Reply:
        """Make one attempt. Every failure comes back as a reply."""

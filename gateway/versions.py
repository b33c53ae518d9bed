"""Reading the version of the object that a write would change."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

from jsonpointer import JsonPointerException, resolve_pointer

from connectors.base import Invocation, Outcome
from foundation.jsontext import JSON, canonical, normalized, pretty
from foundation.problems import Refused
from foundation.text import scrub, shorten
from foundation.threads import wait_for
from gateway.binding import Clearance, Lapsed, recheck
from gateway.models import Operation

_MAX_STATE = 20_000
_PEEK_SECONDS = 3
_SAFE_VERSION = re.compile(r'(W/)?"[ !#-~]{1,200}"|[ !#-~]{1,200}')


class ReaderDown(Refused):
    """The object could not be read now, but may be later."""


@dataclass(frozen=True)
class ObjectState:
    version: str | int
    # For the approver's eyes.
    text: str


async def read_object(clearance: Clearance, arguments: JSON, traceparent: str) -> ObjectState:
    """Raises Refused, in our own words only: the caller may have no right to the tool that reads the object."""
    tool, reader = clearance.tool, clearance.catalog.version_reader(clearance.tool)
    if reader is None:
        raise Refused("The tool that reads the object's version is not available.")
    lookup = tool.version_arguments(arguments)
    reply = await reader.connector.call(Invocation(clearance.actor, lookup, traceparent))
    if reply.outcome != Outcome.SUCCEEDED:
        failure = ReaderDown if reply.transient else Refused
        raise failure(f"The object could not be read with {reader.name}. {reply.reason}".strip())
    version = _version_in(reply.data, tool.row.version_check.get("pointer"), reply.etag)
    if version is None:
        raise Refused(f"{reader.name} did not give the object's version where this tool expects it.")
    # Only secrets that the reader was sent: otherwise a caller could hide any word from the approver.
    secrets = [secret for secret in tool.secrets_in(arguments) if canonical(secret)[1:-1] in canonical(lookup)]
    state = "\n".join(block.get("text", "") for block in reply.content) if reply.data is None else pretty(reply.data)
    return ObjectState(version, shorten(scrub(state, secrets), _MAX_STATE))


def peek(operation: Operation) -> str | int | None:
    """The version of a waiting operation's object at this moment, if it can be read quickly."""
    if operation.object_version is None:
        return None
    try:
        clearance = recheck(operation)
        reading = read_object(clearance, clearance.tool.own_arguments(operation.arguments), operation.traceparent)
        return wait_for(asyncio.wait_for(reading, _PEEK_SECONDS)).version
    except (Lapsed, Refused, TimeoutError):
        return None


def _version_in(data: Any, pointer: str | None, etag: str | None) -> str | int | None:
    try:
        version = normalized(resolve_pointer(data, pointer)) if pointer else etag
    except JsonPointerException:
        return None
    if type(version) is int:
        return version
    text = str(version) if isinstance(version, str | float) else ""
    return text if _SAFE_VERSION.fullmatch(text) else None

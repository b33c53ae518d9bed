"""Reading the object that a write would change, and comparing it with the version that the write is bound to."""

import time
from dataclasses import dataclass, field
from typing import Any

from catalog.compiled.tools import CompiledTool
from catalog.compiled.versioning import Version
from connectors.base import Invocation, Outcome, Reply
from foundation.problems import Refused
from foundation.text import jsontext
from foundation.text.display import shorten
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK
from gateway.models import Operation, Status
from gateway.operations.authorization import AuthorizedCall, NoLongerValid, require_same_verdict
from gateway.upstream.invoking import invoke

_MAX_STATE = 20_000


class ReaderDown(Refused):
    """The object could not be read now, but may be later."""


class Gone(Refused):
    """The service says that there is no such object."""


@dataclass(frozen=True)
class ObjectState:
    version: Version
    reply: Reply
    secret_places: list[list[str]]
    read_at: float = field(default_factory=time.monotonic)

    @property
    def document(self) -> Any:
        """As rules see it. It is masked, or a rule could be used to guess a secret."""
        return self.reply.without_places(self.secret_places).document

    @property
    def shown_version(self) -> str | int:
        """The version that a write would send, unless it lies in a secret place."""
        sent = self.version.bound if self.version.own is None else self.version.own
        return sent if sent in (self.version.bound, self.reply.etag) or str(sent) in self.text else MASK

    @property
    def text(self) -> str:
        return shown_to_people(self.reply, self.secret_places)


def shown_to_people(reply: Reply, secret_places: list[list[str]]) -> str:
    reply = reply.without_places(secret_places).without_credentials()
    document = reply.document
    return shorten(reply.text if document is None else jsontext.write(document, indent=2), _MAX_STATE)


async def read_object(
    authorized: AuthorizedCall, arguments: JSON, traceparent: str, *, at_once: bool = False
) -> ObjectState:
    """Raises Refused, in our own words only: the caller may have no right to the tool that reads the object."""
    tool, reader = authorized.tool, authorized.catalog.version_reader(authorized.tool)
    if reader is None or tool.versioning is None:
        raise Refused("The tool that reads the object's version is not available.")
    lookup = tool.version_arguments(arguments)
    invocation = Invocation(authorized.actor, lookup, traceparent, skips_queue=at_once)
    result = await invoke(reader.connector.call, invocation, reader)
    reply = result.reply
    if reply.outcome != Outcome.SUCCEEDED:
        raise _kind_of_failure(reader, reply)(
            f"The object could not be read with {reader.name}. {reply.reason}".strip()
        )
    if tool.versioning not in result.versions:
        expected = tool.versioning.source
        raise Refused(f"{reader.name} did not give the object's version: this tool expects {expected}. Tell an admin.")
    places = [*tool.secret_places, *reader.secret_places]
    return ObjectState(result.versions[tool.versioning], without_secrets_sent(reply, tool, arguments, lookup), places)


def without_secrets_sent(reply: Reply, tool: CompiledTool, arguments: JSON, lookup: JSON) -> Reply:
    """Only the write's secrets that the read was sent: otherwise a caller could hide any word from the approver."""
    sent = jsontext.canonical(lookup)
    return reply.without([secret for secret in tool.secrets_in(arguments) if jsontext.canonical(secret)[1:-1] in sent])


def _kind_of_failure(reader: CompiledTool, reply: Reply) -> type[Refused]:
    if reply.transient or reply.may_retry or reply.outcome in (Outcome.UNKNOWN, Outcome.ACCEPTED):
        return ReaderDown
    return Gone if reply.status in (404, 410) or (reader.function and reply.outcome != Outcome.ASKING) else Refused


async def require_unchanged(operation: Operation, authorized: AuthorizedCall, *, at_once: bool = False) -> ObjectState:
    """Raises NoLongerValid if the object has changed or gone, and Refused if it cannot be read."""
    arguments = authorized.tool.own_arguments(operation.arguments)
    try:
        state = await read_object(authorized, arguments, operation.traceparent, at_once=at_once)
    except Gone as refusal:
        raise NoLongerValid(Status.STALE, str(refusal)) from None
    if not state.version.matches(operation.expected_version):
        raise NoLongerValid(Status.STALE, changed(operation.expected_version))
    # A rule may read a part that the version does not cover.
    if authorized.tool.rules_read_object:
        require_same_verdict(operation, authorized.tool, authorized.actor, state.document)
    return state


def changed(version: str | int) -> str:
    """It does not give the new version, or a model would call again with that and never look at the object."""
    return f"The object has changed since version {shorten(str(version), 200)}."

"""The one way in which the gateway uses a connector. What comes back has been masked."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from catalog.compiled.tools import CompiledTool
from catalog.compiled.versioning import Version, Versioning, as_one, versions_in
from connectors.base import SENSITIVE, Invocation, Progress, Reply, masked_question
from connectors.models import Connection
from foundation.text.credentials import MOST_ON_A_LOOP, TooManyFinds, mask_credentials, off_the_loop_if_slow
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK, scrub

Send = Callable[[Invocation], Awaitable[Reply]]


@dataclass(slots=True)
class Result:
    reply: Reply
    # For a read: the object's version, as each write that takes it from here defines it.
    versions: dict[Versioning, Version]


async def invoke(
    send: Send, invocation: Invocation, tool: CompiledTool | None = None, *, for_host: bool = False
) -> Result:
    """`tool` is absent for what is not a tool's call: a listing, a resource, a prompt or a test.

    `for_host` is for the call that the host asked for. Only that can be exempt from masking.
    """
    invocation = _masking(invocation, tool.secrets_in(invocation.arguments) if tool else [])
    if tool is None:
        return Result(await off_the_loop_if_slow((await send(invocation)).without_credentials), {})
    if tool.row.fixed:
        invocation.arguments = tool.with_fixed(invocation.arguments, invocation.actor)
    invocation.wants_etag = any(not versioning.pointer for versioning in tool.supplies)
    reply = await send(invocation)
    # Before masking, or a change to a secret would not be a change.
    versions = versions_in(reply, tool.supplies)
    if versions:
        reply.version = as_one(versions.values())
        reply.shows_version = all(how.pointer and str(found.own) == reply.version for how, found in versions.items())
    return Result(
        await off_the_loop_if_slow(partial(masked, reply, tool, invocation.arguments, for_host=for_host)), versions
    )


def masked(reply: Reply, tool: CompiledTool, arguments: JSON, most: int | None = None, *, for_host: bool) -> Reply:
    reply = reply.without_places(tool.result_places).without(tool.secrets_in(arguments), SENSITIVE)
    reply.is_evidence = is_evidence(reply, tool.row.connection, is_write=tool.is_write)
    safe = reply.without_credentials(most)
    if for_host and tool.row.returns_secrets and reply.is_good:
        return replace(
            reply, unmasked={secret: kind for secret, kind in safe.masked.items() if secret not in reply.masked}
        )
    return safe


def is_evidence(reply: Reply, connection: Connection | None, *, is_write: bool = False) -> bool:
    """Whether the audit log keeps it: a write's result, a service's error, or a read that an admin wants kept."""
    return bool(reply.content and (is_write or not reply.is_good or (connection and connection.keep_read_results)))


def _masking(invocation: Invocation, secrets: list[str]) -> Invocation:
    """For what a service says before its reply."""

    def safe(said: Any) -> Any:
        try:
            return mask_credentials(scrub(said, secrets), most=MOST_ON_A_LOOP)
        except TooManyFinds:
            return MASK

    def report(progress: Progress) -> None:
        invocation.report(replace(progress, message=safe(progress.message)))

    def log(level: str, data: Any) -> None:
        invocation.log(level, safe(data))

    async def ask(key: str, question: JSON) -> JSON:
        assert invocation.ask is not None
        return await invocation.ask(key, await asyncio.to_thread(masked_question, scrub(question, secrets)))

    return replace(invocation, report=report, log=log, ask=invocation.ask and ask)

"""The one way in which the gateway uses a connector. What comes back has been masked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from catalog.compiled.tools import CompiledTool
from catalog.compiled.versioning import Version, Versioning, as_one, versions_in
from connectors.base import Invocation, Progress, Reply
from foundation.text.jsontext import JSON
from foundation.text.masking import scrub

Send = Callable[[Invocation], Awaitable[Reply]]


@dataclass(slots=True)
class Result:
    reply: Reply
    # For a read: the object's version, as each write that takes it from here defines it.
    versions: dict[Versioning, Version]


async def invoke(send: Send, invocation: Invocation, tool: CompiledTool | None = None) -> Result:
    """`tool` is absent for what is not a tool's call: a listing, a resource, a prompt or a test."""
    if tool is None:
        return Result(await send(invocation), {})
    if secrets := tool.secrets_in(invocation.arguments):
        invocation = _scrubbing(invocation, secrets)
    if tool.row.fixed:
        invocation = replace(invocation, arguments=tool.with_fixed(invocation.arguments, invocation.actor))
    invocation.wants_etag = any(not versioning.pointer for versioning in tool.supplies)
    reply = await send(invocation)
    # Before masking, or a change to a secret would not be a change.
    versions = versions_in(reply, tool.supplies)
    if versions:
        reply.version = as_one(versions.values())
        reply.shows_version = all(how.pointer and str(found.own) == reply.version for how, found in versions.items())
    return Result(masked(reply, tool, invocation.arguments), versions)


def masked(reply: Reply, tool: CompiledTool, arguments: JSON) -> Reply:
    return reply.without_places(tool.result_places).without(tool.secrets_in(arguments))


def _scrubbing(invocation: Invocation, secrets: list[str]) -> Invocation:
    """For what a service says before its reply."""

    def report(progress: Progress) -> None:
        invocation.report(replace(progress, message=scrub(progress.message, secrets)))

    def log(level: str, data: Any) -> None:
        invocation.log(level, scrub(data, secrets))

    ask = invocation.ask
    return replace(invocation, report=report, log=log, ask=ask and (lambda key, asked: ask(key, scrub(asked, secrets))))

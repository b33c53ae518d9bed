"""The one path of a tool call: find the exposed tool, validate, apply rules, execute or record, audit, answer."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from audit import log
from catalog.compiled.snapshots import Catalog, Exposure, catalog_for_async
from catalog.compiled.tools import CompiledTool
from catalog.models import CALL_TOOL, OBJECT_VERSION, OPERATION_KEY, OPERATION_STATUS, SEARCH_TOOLS
from catalog.policy.rules import Verdict
from connectors.base import Outcome
from foundation.concurrency.threads import in_database
from foundation.problems import Problem, Refused
from foundation.text.display import shorten
from foundation.text.jsontext import JSON, inexact_place
from foundation.text.masking import MASK
from gateway.calls import accounts, search_tools, status_tool
from gateway.calls.call import LONGEST_WAIT, Call, NotFound, Questions, TaskRequired
from gateway.calls.questions import LINK, with_asked_arguments
from gateway.calls.results import as_promised, error_result, read_result
from gateway.limits import permits
from gateway.operations import actions, repeats, starting, watching
from gateway.operations.authorization import AuthorizedCall
from gateway.operations.watching import OperationView
from gateway.upstream import drift
from gateway.upstream.invoking import invoke
from tenants.actors import Actor, Principal

_WAIT_BEFORE_TASK = 5.0


async def exposure_for(principal: Principal) -> tuple[Catalog, Exposure]:
    catalog = await catalog_for_async(principal.actor)
    return catalog, catalog.exposure(principal.actor, principal.toolset)


async def enter(call: Call, *, as_tool: bool = False) -> tuple[Catalog, Exposure, permits.Permit]:
    """What the caller may use, and the call's place within their limits, which it must give back. Raises Throttled."""
    catalog, exposure = await exposure_for(call.principal)
    return (
        catalog,
        exposure,
        await permits.admit(call, catalog.tenant, call.name if as_tool and call.name in exposure.tools else ""),
    )


def tool_listings(exposure: Exposure) -> list[JSON]:
    listings = [exposure.listing(tool) for tool in exposure.tools.values() if tool.name not in exposure.unlisted]
    if exposure.unlisted:
        listings += search_tools.LISTINGS
    if any(tool.is_operation for tool in exposure.tools.values()):
        listings.append(status_tool.LISTING)
    return sorted(listings, key=lambda listing: listing["name"])


async def call_tool(call: Call) -> JSON | OperationView | Questions:
    """Returns a tool result, or where the call's operation stands. Raises NotFound and Throttled."""
    catalog, exposure, permit = await enter(call, as_tool=True)
    with permit:
        return await _call_tool(call, catalog, exposure, permit)


async def _call_tool(
    call: Call, catalog: Catalog, exposure: Exposure, permit: permits.Permit
) -> JSON | OperationView | Questions:
    if inexact := why_inexact(call.arguments):
        await log.record_async(call.entry("tool.called", "invalid", detail="A number has too many digits."))
        return error_result(inexact)
    if call.name == OPERATION_STATUS:
        return await status_tool.call_status_tool(call)
    if call.name in (SEARCH_TOOLS, CALL_TOOL) and exposure.unlisted:
        return await search_tools.answer(call, exposure)
    tool = await _exposed_tool(call, exposure)
    if tool.row.requires_task and not call.takes_task:
        await log.record_async(_entry(call, tool, "invalid", detail="The host does not take tasks."))
        raise TaskRequired(f"{tool.name} runs only as a task, which this host cannot follow. Nothing was done.")
    if isinstance(
        filled := with_asked_arguments(call, tool.row.ask, tool.input_schema.get("properties", {})), Questions
    ):
        await log.record_async(_entry(call, tool, "asking"))
        return filled
    return await _decide_and_run(replace(filled, arguments=tool.typed(filled.arguments)), catalog, exposure, permit)


async def _decide_and_run(
    call: Call, catalog: Catalog, exposure: Exposure, permit: permits.Permit
) -> JSON | OperationView | Questions:
    tool = exposure.tools[call.name]
    authorized, reader = AuthorizedCall(call.principal.actor, catalog, tool), catalog.version_reader(tool)
    connections = (tool.row.connection, reader.row.connection if reader else None)
    try:
        deadline = time.monotonic() + _patience(call, tool)
        if earlier := tool.is_write and await repeats.earlier(call, tool):
            return await watching.wait(call.principal, earlier, deadline - time.monotonic())
        if stopped := catalog.why_stopped(tool) or await drift.why_held(catalog, tool, authorized.actor):
            await log.record_async(_entry(call, tool, "stopped", detail=stopped))
            return error_result(f"{stopped} Nothing was done. Tell the user, and do not look for another way.")
        verdict = evaluate(tool, call.arguments, call.principal.actor)
        if verdict.rule.then != "deny":
            _require_version(call, tool, exposure)
            if link := await accounts.link_if_needed(call, "tool.called", connections):
                return link
        if not tool.is_operation:
            return await _read(call, tool, verdict)
        return await starting.operate(call, authorized, verdict, deadline=deadline, permit=permit)
    except Refused as refusal:
        known = tool.input_schema.get("properties", {})
        arguments = {name: value if name in known else MASK for name, value in tool.masked(call.arguments).items()}
        await log.record_async(_entry(call, tool, "invalid", arguments=arguments, rule=None, detail=str(refusal)))
        return error_result(str(refusal))


async def resume_call(call: Call, operation_id: str, responses: JSON) -> OperationView:
    """A later round of a call that has an operation. It is authorized afresh, and may carry the caller's answers."""
    _, exposure, permit = await enter(call, as_tool=True)
    with permit:
        tool = await _exposed_tool(call, exposure)
        now = await in_database(_take_responses, call, operation_id, responses)
        # Someone who agreed to open the link is on their way to the page, so wait for them.
        on_the_way = now.operation.awaits_requester and responses.get(LINK, {}).get("action") == "accept"
        now = await watching.wait(call.principal, now, _patience(call, tool), for_requester=on_the_way)
        await log.record_async(call.entry("operation.read", now.operation.status, operation=operation_id))
        return now


def _take_responses(call: Call, operation_id: str, responses: JSON) -> OperationView:
    operation = watching.get_status(call.principal, operation_id).operation
    # A refusal is audited, and the caller learns the rest from where the operation then stands.
    with suppress(Refused):
        if operation.awaits_requester:
            actions.answer_confirmation(operation.pk, actor=call.principal.actor, responses=responses)
        elif operation.questions:
            actions.answer(operation.pk, actor=call.principal.actor, responses=responses)
    return watching.get_status(call.principal, operation_id)


async def _exposed_tool(call: Call, exposure: Exposure) -> CompiledTool:
    if tool := exposure.tools.get(call.name):
        return tool
    # The values are left out: there is no telling which of them are sensitive.
    await log.record_async(call.entry("tool.called", "not_found", arguments=dict.fromkeys(call.arguments, MASK)))
    raise NotFound(f"Unknown tool: {shorten(call.name, 100)}. It may have been withdrawn; list the tools again.")


def _patience(call: Call, tool: CompiledTool) -> float:
    if not call.takes_task:
        return LONGEST_WAIT
    return 0 if tool.row.long_running else _WAIT_BEFORE_TASK


def evaluate(tool: CompiledTool, given: JSON, actor: Actor) -> Verdict:
    """Raises Refused for arguments that the model can correct."""
    arguments = tool.own_arguments(given)
    faults = tool.validator.faults(arguments)
    if tool.is_write:
        faults += tool.added_validator.faults(given)
    if faults:
        raise Refused(f"Invalid arguments for {tool.name}: {'; '.join(faults)}. Nothing was done; correct the call.")
    tool.connector.check(tool.with_version(arguments, "0"))
    return tool.policy.decide(arguments, actor)


def why_inexact(arguments: JSON) -> str:
    if (path := inexact_place(arguments)) is None:
        return ""
    problem = Problem(path, "it has more digits than can be passed on exactly")
    return f"{shorten(str(problem), 300)}. Nothing was done. Use up to 15 significant digits."


def _require_version(call: Call, tool: CompiledTool, exposure: Exposure) -> None:
    """A caller who could have read the object must say which version they saw."""
    if not (tool.needs_callers_version and tool.row.version_reader) or call.arguments.get(OBJECT_VERSION):
        return
    reader, lookup = exposure.tools.get(tool.row.version_reader.name), tool.version_arguments(call.arguments)
    if reader and reader.policy.decide(lookup, call.principal.actor).rule.then == "allow":
        raise Refused(
            f"{tool.name} needs {OBJECT_VERSION}. Read the object with {reader.name}, check that this call is still "
            f"right, and call again with that result's {OBJECT_VERSION}. Nothing was done, and the {OPERATION_KEY} "
            "is not used up."
        )


def _entry(call: Call, tool: CompiledTool, outcome: str, **data: Any) -> log.Entry:
    return call.entry("tool.called", outcome, tool_version=tool.row.version, **data)


async def _read(call: Call, tool: CompiledTool, verdict: Verdict) -> JSON | Questions:
    facts = {"arguments": tool.masked(call.arguments), "rule": verdict.as_json(), "target": tool.target(call.arguments)}
    if verdict.rule.then != "allow":
        await log.record_async(_entry(call, tool, "denied", detail=verdict.refusal, **facts))
        return error_result(verdict.refusal)
    try:
        reply = (await invoke(tool.connector.call, call.invocation(call.arguments, tool.relays), tool)).reply
    except (asyncio.CancelledError, Exception) as error:
        await log.record_async(_entry(call, tool, "failed" if isinstance(error, Exception) else "cancelled", **facts))
        raise
    reply = as_promised(reply, tool.output_validator) if tool.output_validator else reply
    outcome = reply.outcome if reply.is_good or reply.outcome == Outcome.ASKING else Outcome.FAILED
    await log.record_async(_entry(call, tool, outcome.value, detail=reply.reason, service_ok=reply.is_healthy, **facts))
    if outcome == Outcome.ASKING:
        return Questions(reply.questions)
    if reply.questions and "url" in call.ask_modes and reply.questions.keys().isdisjoint(call.answers):
        return Questions(reply.questions)
    return read_result(reply)

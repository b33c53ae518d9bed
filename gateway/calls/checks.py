"""The checks that a tool call must pass before anything is recorded or sent. Each raises Stop if it does not pass."""

from catalog.compiled.tools import CompiledTool
from catalog.models import OBJECT_VERSION, OPERATION_KEY
from catalog.policy.verdicts import Verdict
from connectors.mcp import store
from foundation.problems import NotFound, Problem, Refused
from foundation.text.credentials import MOST_ON_A_LOOP, TooManyFinds, mask_credentials, place_of_mask
from foundation.text.display import shorten
from foundation.text.jsontext import JSON, inexact_place
from foundation.text.masking import MASK
from gateway.calls.admission import Admission
from gateway.calls.call import Call, Questions, TaskRequired
from gateway.calls.outcomes import CallOutcome, Stop
from gateway.calls.questions import with_asked_arguments
from gateway.calls.tool_call import ToolCall
from gateway.upstream import drift
from gateway.upstream.results import error_result
from tenants.actors import Actor

_ABOUT_THE_MASK = (
    "which stands for a secret that you were not shown. Writing it back would destroy the real value. Nothing was "
    "done. Use a call that leaves that part as it is, or tell the user. If you only quote it, use other words."
)


def require_exact_numbers(call: Call) -> None:
    if inexact := why_inexact(call.arguments):
        raise Stop(CallOutcome("invalid", error_result(inexact), {"detail": "A number has too many digits."}))


def require_maskable(call: Call) -> None:
    """Arguments are masked for the log and for approvers, which must not take long."""
    try:
        mask_credentials(call.arguments, most=MOST_ON_A_LOOP)
    except TooManyFinds:
        why = f"The arguments hold more than {MOST_ON_A_LOOP:,} credentials or texts in Base64."
        raise Stop(
            CallOutcome("invalid", error_result(f"{why} Nothing was done. Split the call."), {"detail": why})
        ) from None


def why_inexact(arguments: JSON) -> str:
    if (path := inexact_place(arguments)) is None:
        return ""
    problem = Problem(path, "it has more digits than can be passed on exactly")
    return f"{shorten(str(problem), 300)}. Nothing was done. Use up to 15 significant digits."


def find_exposed_tool(call: Call, admission: Admission) -> ToolCall:
    if tool := admission.exposure.tools.get(call.name):
        return ToolCall(call, admission, tool)
    unknown = NotFound(f"Unknown tool: {shorten(call.name, 100)}. It may have been withdrawn; list the tools again.")
    # The values are left out, because without a tool nothing says which of them are sensitive.
    raise Stop(CallOutcome("not_found", unknown, {"arguments": dict.fromkeys(call.arguments, MASK)}))


def require_task_support(tool_call: ToolCall) -> None:
    tool = tool_call.tool
    if tool.row.requires_task and not tool_call.call.takes_task:
        refusal = TaskRequired(f"{tool.name} runs only as a task, which this host cannot follow. Nothing was done.")
        raise Stop(tool_call.outcome("invalid", refusal, detail="The host does not take tasks."))


def ask_for_missing_arguments(tool_call: ToolCall) -> None:
    """Once the user has answered, the call goes on with their values added."""
    tool = tool_call.tool
    call, asks = tool_call.call, tool.row.ask
    filled = with_asked_arguments(call, asks, tool.input_schema.get("properties", {})) if asks else call
    if isinstance(filled, Questions):
        raise Stop(tool_call.outcome("asking", filled))
    filled.arguments = tool.typed(filled.arguments)
    tool_call.call = filled


async def require_not_stopped(tool_call: ToolCall) -> None:
    """An admin can stop a tool, and a tool is held when its MCP server changes it."""
    catalog, tool = tool_call.admission.catalog, tool_call.tool
    if why := catalog.why_stopped(tool) or await drift.why_held(catalog, tool, tool_call.call.principal.actor):
        result = error_result(f"{why} Nothing was done. Tell the user, and do not look for another way.")
        raise Stop(tool_call.outcome("stopped", result, detail=why))


def validate_and_apply_rules(tool_call: ToolCall) -> Verdict | None:
    """There is no verdict yet for a write whose rules read its object."""
    tool, call = tool_call.tool, tool_call.call
    try:
        validate(tool, call.arguments, call.principal.actor)
    except Refused as refusal:
        raise tool_call.invalid(refusal) from None
    if tool.rules_read_object:
        return None
    return tool.rules.decide(tool.own_arguments(call.arguments), call.principal.actor, call.principal.client_id)


def validate(tool: CompiledTool, given: JSON, actor: Actor) -> None:
    """Raises Refused for arguments that the model can correct."""
    arguments = tool.own_arguments(given)
    faults = tool.validator.faults(arguments)
    if tool.is_write:
        faults += tool.added_validator.faults(given)
    if faults:
        raise Refused(f"Invalid arguments for {tool.name}: {'; '.join(faults)}. Nothing was done; correct the call.")
    if tool.is_write and (path := place_of_mask(arguments)) is not None:
        raise Refused(f"{shorten(str(Problem(path, f'it holds {MASK}')), 300)}, {_ABOUT_THE_MASK}")
    tool.connector.check(tool.with_fixed(tool.with_version(arguments, "0"), actor))


async def require_unbroken_session(tool_call: ToolCall) -> None:
    """A write may rest on state in the caller's session. If that has ended, they hear so before anyone is asked."""
    tool, member_id = tool_call.tool, tool_call.call.principal.actor.member_id
    connection = tool.row.connection
    if not (tool.is_write and tool.row.mcp and connection) or connection.stateless:
        return
    if await store.tell_if_lost(connection, member_id):
        advice = (
            f"Nothing was done, and the {OPERATION_KEY} is not used up. If this call is still right, make it again."
        )
        notice = store.loss_notice(connection)
        raise Stop(tool_call.outcome("session_lost", error_result(f"{notice} {advice}"), detail=notice))


def require_object_version(tool_call: ToolCall) -> None:
    """A caller who could have read the object must say which version they saw."""
    call, tool = tool_call.call, tool_call.tool
    if not (tool.needs_callers_version and tool.row.version_reader) or call.arguments.get(OBJECT_VERSION):
        return
    try:
        lookup = tool.version_arguments(call.arguments)
    except Refused as refusal:
        raise tool_call.invalid(refusal) from None
    reader = tool_call.admission.exposure.tools.get(tool.row.version_reader.name)
    if reader and reader.rules.decide(lookup, call.principal.actor, call.principal.client_id).then == "allow":
        advice = (
            f"{tool.name} needs {OBJECT_VERSION}. Read the object with {reader.name}, check that this call is still "
            f"right, and call again with that result's {OBJECT_VERSION}. Nothing was done, and the {OPERATION_KEY} "
            "is not used up."
        )
        raise tool_call.invalid(Refused(advice))

"""Turning a call into an operation in its first state. Nothing is saved here; `store.insert` does that."""

import secrets
from uuid import uuid4

from django.utils import timezone

from approvals import requests
from audit.chain import timestamp
from catalog.compiled.tools import CompiledTool
from catalog.models import OBJECT_VERSION, OPERATION_REASON
from catalog.policy.rules import Verdict
from foundation.concurrency.threads import in_database
from foundation.problems import Refused
from foundation.text.display import visible
from foundation.text.jsontext import JSON
from gateway.models import Operation, Status
from gateway.operations import transitions
from gateway.operations.authorization import AuthorizedCall, arguments_mac, bound
from gateway.operations.repeats import key_in
from gateway.operations.subject import OPERATION
from gateway.operations.versions import Gone, ObjectState, changed, read_object
from tenants.actors import Principal
from tenants.models import User


async def prepare(
    principal: Principal, arguments: JSON, traceparent: str, authorized: AuthorizedCall, verdict: Verdict
) -> tuple[Operation, ObjectState | None]:
    """The operation, and its object if that was read. Raises Refused if its target or effect cannot be worked out."""
    operation, state, tool = _draft(principal, arguments, traceparent, authorized, verdict), None, authorized.tool
    if not (verdict.rule.then == "allow" or verdict.rule.waits):
        transitions.begin_refused(operation, Status.DENIED, verdict.refusal)
        return operation, None
    if tool.versioning and (state := await _bind_version(operation, authorized)) is None:
        return operation, None
    if verdict.rule.waits:
        await in_database(_ask_for_approval, operation, authorized, verdict, state)
    elif tool.row.long_running:
        transitions.begin_queued(operation)
    else:
        transitions.begin_leased(operation)
    return operation, state


def _draft(
    principal: Principal, given: JSON, traceparent: str, authorized: AuthorizedCall, verdict: Verdict
) -> Operation:
    tool = authorized.tool
    arguments, mac_key, operation_id = tool.own_arguments(given), secrets.token_hex(16), uuid4()
    return Operation(
        id=operation_id,
        tenant_id=principal.actor.tenant,
        actor=User(pk=principal.actor.user_id, email=principal.actor.email),
        key=key_in(given) if tool.is_write else str(operation_id),
        client_id=principal.client_id,
        client_name=principal.client_name,
        toolset=principal.toolset,
        traceparent=traceparent,
        tool=tool.name,
        tool_version=tool.row.version,
        definition=authorized.catalog.definition(tool),
        is_write=tool.is_write,
        rule=verdict.as_json(),
        target=visible(tool.target(arguments)),
        effect=visible(tool.effect(arguments)),
        masked_arguments=tool.masked(arguments),
        arguments=given,
        arguments_mac=arguments_mac(mac_key, given),
        mac_key=mac_key,
        revision=principal.actor.revision,
    )


def _version_seen(operation: Operation, tool: CompiledTool) -> str | None:
    return (tool.takes_version and operation.arguments.get(OBJECT_VERSION)) or None


async def _bind_version(operation: Operation, authorized: AuthorizedCall) -> ObjectState | None:
    """Read the object. If it is not as the caller saw it, or cannot be read, the operation is refused."""
    tool = authorized.tool
    seen = operation.object_version = _version_seen(operation, tool)
    try:
        state = await read_object(authorized, tool.own_arguments(operation.arguments), operation.traceparent)
    except Refused as refusal:
        is_stale = seen and isinstance(refusal, Gone)
        transitions.begin_refused(operation, Status.STALE if is_stale else Status.FAILED, str(refusal))
        return None
    if seen and not state.version.matches(seen):
        transitions.begin_refused(operation, Status.STALE, changed(seen))
        return None
    operation.object_version = state.version.bound
    return state


def _ask_for_approval(
    operation: Operation, authorized: AuthorizedCall, verdict: Verdict, state: ObjectState | None
) -> None:
    tool, expires_at = authorized.tool, timezone.now() + verdict.rule.lifetime
    runbook, takes_reason = tool.row.runbook, OPERATION_REASON in tool.added_schema["properties"]
    context = {
        "version_from": state and ("caller" if _version_seen(operation, tool) else "request"),
        "version_sent_as": tool.send_version_as,
        "version_covers": tool.versioning and tool.versioning.selection,
        "runbook": runbook and {"uri": runbook.uri, "title": runbook.title, "version": runbook.version},
        "expires_at": timestamp(expires_at),
    }
    context |= {"fixed": tool.masked(tool.fixed_for(authorized.actor))} if tool.row.fixed else {}
    try:
        approval = requests.draft(
            OPERATION,
            operation.pk,
            requester=authorized.actor,
            rule=verdict.rule,
            request=bound(operation) | context,
            object_state=state.text if state else None,
            reason=operation.arguments.get(OPERATION_REASON, "") if takes_reason else "",
            expires_at=expires_at,
        )
    except Refused as refusal:
        transitions.begin_refused(operation, Status.DENIED, str(refusal))
    else:
        transitions.begin_waiting(operation, approval)

"""Turning a call into an operation, once for each key."""

import secrets
from uuid import uuid4

from django.db import IntegrityError, transaction
from django.utils import timezone

from approvals import services as approvals
from approvals.models import Approval
from audit import log
from audit.chain import timestamp
from catalog.models import OBJECT_VERSION, OPERATION_REASON
from catalog.policy.rules import Verdict
from foundation.concurrency.threads import in_database
from foundation.db import sql
from foundation.problems import Refused
from foundation.text.display import visible
from gateway.calls.call import Call
from gateway.models import Operation, Status
from gateway.operations import transitions
from gateway.operations.authorization import AuthorizedCall, arguments_mac, bound
from gateway.operations.repeats import call_entry, key_of
from gateway.operations.versions import Gone, ObjectState, changed, read_object
from tenants.models import User


class KeyTaken(Exception):
    """A concurrent call with the same key was recorded first."""


def draft(call: Call, authorized: AuthorizedCall, verdict: Verdict) -> Operation:
    """An unsaved operation. Raises Refused if its target or effect cannot be worked out."""
    principal, tool = call.principal, authorized.tool
    arguments, mac_key, operation_id = tool.own_arguments(call.arguments), secrets.token_hex(16), uuid4()
    return Operation(
        id=operation_id,
        tenant_id=principal.actor.tenant,
        actor=User(pk=principal.actor.user_id, email=principal.actor.email),
        key=key_of(call) if tool.is_write else str(operation_id),
        client_id=principal.client_id,
        client_name=principal.client_name,
        toolset=principal.toolset,
        traceparent=call.traceparent,
        tool=tool.name,
        tool_version=tool.row.version,
        definition=authorized.catalog.definition(tool),
        is_write=tool.is_write,
        rule=verdict.as_json(),
        target=visible(tool.target(arguments)),
        effect=visible(tool.effect(arguments)),
        masked_arguments=tool.masked(arguments),
        arguments=call.arguments,
        arguments_mac=arguments_mac(mac_key, call.arguments),
        mac_key=mac_key,
        revision=principal.actor.revision,
    )


async def bind_version(operation: Operation, call: Call, authorized: AuthorizedCall) -> ObjectState | None:
    """Read the object. If it is not as the caller saw it, or cannot be read, the operation is refused."""
    tool = authorized.tool
    seen = operation.object_version = (tool.takes_version and call.arguments.get(OBJECT_VERSION)) or None
    try:
        state = await read_object(authorized, tool.own_arguments(call.arguments), call.traceparent)
    except Refused as refusal:
        _refuse(operation, Status.STALE if seen and isinstance(refusal, Gone) else Status.FAILED, str(refusal))
        return None
    if seen and not state.version.matches(seen):
        _refuse(operation, Status.STALE, changed(seen))
        return None
    operation.object_version = state.version.bound
    return state


async def open_operation(
    operation: Operation, call: Call, authorized: AuthorizedCall, verdict: Verdict, state: ObjectState | None
) -> None:
    """Commit the operation as refused, waiting, queued, or leased to the caller, who must then run it."""
    if verdict.rule.then == "deny":
        _refuse(operation, Status.DENIED, verdict.refusal)
    if not operation.status and verdict.rule.waits:
        return await in_database(_ask_for_approval, operation, call, authorized, verdict, state)
    if not operation.status:
        _start(operation, authorized)
    operation.created_at = operation.updated_at = timezone.now()
    if not await log.record_async(call_entry(call, operation, replayed=False), sql.Change.inserting(operation)):
        raise KeyTaken
    return None


def _ask_for_approval(
    operation: Operation, call: Call, authorized: AuthorizedCall, verdict: Verdict, state: ObjectState | None
) -> None:
    try:
        operation.approval = _draft_approval(operation, call, authorized, verdict, state)
        operation.status, operation.due_at = Status.PENDING, operation.approval.expires_at
    except Refused as refusal:
        _refuse(operation, Status.DENIED, str(refusal))
    try:
        with transaction.atomic():
            log.record(call_entry(call, operation, replayed=False))
            operation.save(force_insert=True)
            if operation.approval:
                approvals.submit(operation.approval)
    except IntegrityError:
        if transitions.operations().filter(actor_id=operation.actor_id, key=operation.key).exists():
            raise KeyTaken from None
        raise


def _refuse(operation: Operation, status: str, detail: str) -> None:
    operation.status, operation.detail, operation.arguments = status, visible(detail), None


def _start(operation: Operation, authorized: AuthorizedCall) -> None:
    now = timezone.now()
    operation.status, operation.due_at = Status.RUNNING, now
    if not authorized.tool.row.long_running:
        operation.lease, operation.due_at, operation.attempts = uuid4(), now + transitions.LEASE, 1


def _draft_approval(
    operation: Operation, call: Call, authorized: AuthorizedCall, verdict: Verdict, state: ObjectState | None
) -> Approval:
    tool, expires_at = authorized.tool, timezone.now() + verdict.rule.lifetime
    runbook = tool.row.runbook
    context = {
        "version_from": state
        and ("caller" if tool.takes_version and call.arguments.get(OBJECT_VERSION) else "request"),
        "version_sent_as": tool.send_version_as,
        "version_covers": tool.versioning and tool.versioning.selection,
        "runbook": runbook and {"uri": runbook.uri, "title": runbook.title, "version": runbook.version},
        "expires_at": timestamp(expires_at),
    }
    approval = approvals.draft(
        operation=operation.pk,
        requester=authorized.actor,
        rule=verdict.rule,
        request=bound(operation) | context,
        object_state=state.text if state else None,
        reason=call.arguments.get(OPERATION_REASON, "") if OPERATION_REASON in tool.added_schema["properties"] else "",
        expires_at=expires_at,
    )
    approval.keep_in_scope()
    return approval

"""Turning a call into an operation, once for each key."""

import secrets
from dataclasses import replace
from uuid import uuid4

from django.db import IntegrityError, transaction
from django.utils import timezone

from approvals import services as approvals
from approvals.models import Approval
from audit import log
from audit.chain import timestamp
from catalog.models import OPERATION_KEY, OPERATION_REASON
from catalog.rules import Verdict
from foundation import sql
from foundation.batching import Batcher
from foundation.problems import Refused
from foundation.text import visible
from foundation.threads import in_database
from gateway import lifecycle, standing
from gateway.binding import Clearance, arguments_mac, bound
from gateway.calls import Call
from gateway.models import Operation, Status
from gateway.standing import Standing
from gateway.versions import ObjectState, read_object
from tenants.models import User


class KeyTaken(Exception):
    """A concurrent call with the same key was recorded first."""


def key_of(call: Call) -> str:
    return visible(call.arguments[OPERATION_KEY])


async def replay(call: Call) -> Standing | None:
    """The operation that this write's key already names. Raises Refused if the key was used for anything else."""
    if not isinstance(call.arguments.get(OPERATION_KEY), str):
        return None
    is_used = await _used_keys.submit((call.principal.actor.tenant, call.principal.actor.user_id, key_of(call)))
    return await in_database(_find_earlier, call) if is_used else None


async def _are_used(keys: list[tuple[str, int, str]]) -> list[bool]:
    # By the key alone. Given more, the planner picks a worse index until the table is first analysed.
    statement = f'SELECT tenant_id, actor_id, "key" FROM gateway_operation WHERE "key" IN ({sql.marks(len(keys))})'
    used = set(await sql.fetch(statement, [name for _, _, name in keys]))
    return [key in used for key in keys]


_used_keys = Batcher(_are_used)


def _find_earlier(call: Call) -> Standing:
    earlier = lifecycle.operations().get(actor_id=call.principal.actor.user_id, key=key_of(call))
    if earlier.tool != call.name or earlier.arguments_mac != arguments_mac(earlier.mac_key, call.arguments):
        raise Refused(
            f"This {OPERATION_KEY} already names a different call (operation {earlier.pk}, {earlier.tool}). Nothing "
            "was done. To retry that call, repeat its arguments exactly; for a new action, make up a new key."
        )
    now = replace(standing.look(call.principal, earlier.pk), replayed=True)
    log.record(call_entry(call, now.operation, replayed=True))
    return now


def draft(call: Call, clearance: Clearance, verdict: Verdict) -> Operation:
    """An unsaved operation. Raises Refused if its target or effect cannot be worked out."""
    principal, tool = call.principal, clearance.tool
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
        definition=clearance.catalog.definition(tool),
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


async def open_operation(operation: Operation, call: Call, clearance: Clearance, verdict: Verdict) -> None:
    """Commit the operation as refused, waiting, queued, or leased to the caller, who must then send it."""
    tool, state = clearance.tool, None
    if verdict.rule.then == "deny":
        _refuse(operation, Status.DENIED, verdict.refusal)
    elif tool.row.version_check is not None:
        try:
            state = await read_object(clearance, tool.own_arguments(call.arguments), call.traceparent)
            operation.object_version = state.version
        except Refused as refusal:
            _refuse(operation, Status.FAILED, str(refusal))
    if not operation.status and verdict.rule.waits:
        return await in_database(_ask_for_approval, operation, call, clearance, verdict, state)
    if not operation.status:
        _start(operation, clearance)
    operation.created_at = operation.updated_at = timezone.now()
    if not await log.record_async(call_entry(call, operation, replayed=False), sql.Change.inserting(operation)):
        raise KeyTaken
    if operation.lease and operation.due_at and operation.due_at < timezone.now() + lifecycle.LEASE / 2:
        # Much of the lease went on waiting for the database. If a worker has taken over, this must not send.
        try:
            await in_database(lifecycle.update, operation, due_at=timezone.now() + lifecycle.LEASE)
        except lifecycle.Overtaken:
            raise KeyTaken from None
    return None


def _ask_for_approval(
    operation: Operation, call: Call, clearance: Clearance, verdict: Verdict, state: ObjectState | None
) -> None:
    try:
        operation.approval = _draft_approval(operation, call, clearance, verdict, state)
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
        if lifecycle.operations().filter(actor_id=operation.actor_id, key=operation.key).exists():
            raise KeyTaken from None
        raise


def call_entry(call: Call, operation: Operation, *, replayed: bool) -> log.Entry:
    return call.entry(
        "tool.called",
        operation.status,
        target=operation.target,
        operation=str(operation.pk),
        tool_version=operation.tool_version,
        arguments=operation.masked_arguments,
        rule=operation.rule,
        effect=operation.effect,
        object_version=operation.object_version,
        operation_key=operation.key,
        detail=operation.detail,
        replayed=replayed,
    )


def _refuse(operation: Operation, status: str, detail: str) -> None:
    operation.status, operation.detail, operation.arguments = status, visible(detail), None


def _start(operation: Operation, clearance: Clearance) -> None:
    now = timezone.now()
    operation.status, operation.due_at = Status.RUNNING, now
    if not clearance.tool.row.long_running:
        operation.lease, operation.due_at, operation.attempts = uuid4(), now + lifecycle.LEASE, 1
        operation.sent_at = None if clearance.tool.is_atomic else now


def _draft_approval(
    operation: Operation, call: Call, clearance: Clearance, verdict: Verdict, state: ObjectState | None
) -> Approval:
    tool, expires_at = clearance.tool, timezone.now() + verdict.rule.lifetime
    runbook = tool.row.runbook
    context = {
        "object_state": state and state.text,
        "version_sent_as": tool.send_version_as,
        "runbook": runbook and {"uri": runbook.uri, "title": runbook.title, "version": runbook.version},
        "expires_at": timestamp(expires_at),
    }
    approval = approvals.draft(
        operation=operation.pk,
        requester=clearance.actor,
        rule=verdict.rule,
        request=bound(operation) | context,
        reason=call.arguments.get(OPERATION_REASON, "") if OPERATION_REASON in tool.added_schema["properties"] else "",
        expires_at=expires_at,
    )
    approval.keep_in_scope()
    return approval

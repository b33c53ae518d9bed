"""Recognising a write that was asked for before: by its key, or, while its outcome is unknown, by its arguments."""

from dataclasses import replace
from typing import NamedTuple

from audit import log
from catalog.compiled.tools import CompiledTool
from catalog.models import OPERATION_KEY
from foundation.concurrency.batching import Batcher
from foundation.concurrency.threads import in_database
from foundation.db import sql
from foundation.problems import Refused
from foundation.text.display import visible
from foundation.text.jsontext import JSON, in_one_spelling, same
from gateway.calls.call import Call
from gateway.models import Operation, Status
from gateway.operations import transitions, watching
from gateway.operations.authorization import arguments_mac
from gateway.operations.watching import OperationView


class _Asked(NamedTuple):
    tenant: str
    actor_id: int
    key: str
    tool: str


def key_of(call: Call) -> str:
    return visible(call.arguments[OPERATION_KEY])


async def earlier(call: Call, tool: CompiledTool) -> OperationView | None:
    """The operation that this call repeats. Raises Refused if its key was used for anything else."""
    if not isinstance(call.arguments.get(OPERATION_KEY), str):
        return None
    actor = call.principal.actor
    is_used, has_unknown = await _lookups.submit(_Asked(actor.tenant, actor.user_id, key_of(call), tool.name))
    if is_used:
        return await in_database(_by_key, call)
    return await in_database(_by_arguments, call, tool) if has_unknown else None


def unknown_twin(actor_id: int, tool: CompiledTool, arguments: JSON) -> Operation | None:
    """The key, the reason and the version do not count: a model that tries again changes just those."""
    own = in_one_spelling(tool.own_arguments(arguments))
    unknown = Operation.objects.filter(status=Status.UNKNOWN, actor_id=actor_id, tool=tool.name)
    for other in unknown.defer("result").order_by("created_at").iterator():
        if other.arguments is None:
            # Where the arguments were not kept, their HMAC still tells.
            if other.arguments_mac == arguments_mac(other.mac_key, own | {OPERATION_KEY: other.key}):
                return other
        elif same(in_one_spelling(tool.own_arguments(other.arguments)), own):
            return other
    return None


async def _look_up(asked: list[_Asked]) -> list[tuple[bool, bool]]:
    # By the key alone. Given more, the planner picks a worse index until the table is first analysed.
    marks = sql.marks(len(asked))
    statement = f"""SELECT tenant_id, actor_id, "key", '' FROM gateway_operation WHERE "key" IN ({marks}) UNION
        SELECT tenant_id, actor_id, '', tool FROM gateway_operation WHERE status = 'unknown'
        AND actor_id IN ({marks})"""
    found = set(await sql.fetch(statement, [*(one.key for one in asked), *(one.actor_id for one in asked)]))
    return [(one._replace(tool="") in found, one._replace(key="") in found) for one in asked]


_lookups = Batcher(_look_up)


def _by_key(call: Call) -> OperationView:
    first = transitions.operations().get(actor_id=call.principal.actor.user_id, key=key_of(call))
    if first.tool != call.name or first.arguments_mac != arguments_mac(first.mac_key, call.arguments):
        raise Refused(
            f"This {OPERATION_KEY} already names a different call (operation {first.pk}, {first.tool}). Nothing "
            "was done. To retry that call, repeat its arguments exactly; for a new action, make up a new key."
        )
    return _replayed(call, first)


def _by_arguments(call: Call, tool: CompiledTool) -> OperationView | None:
    first = unknown_twin(call.principal.actor.user_id, tool, call.arguments)
    return replace(_replayed(call, first), under_new_key=True) if first else None


def _replayed(call: Call, first: Operation) -> OperationView:
    now = replace(watching.get_status(call.principal, first.pk), replayed=True)
    log.record(call_entry(call, now.operation, replayed=True))
    return now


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
        operation_key=key_of(call) if replayed else operation.key,
        detail=operation.detail,
        replayed=replayed,
    )

"""What an approval is bound to, and the check that all of it still holds."""

import hmac
import time
from dataclasses import dataclass, field

from django.utils import timezone

from approvals import quorum
from approvals.models import Approval
from catalog.compiled.snapshots import Catalog, catalog_for
from catalog.compiled.tools import CompiledTool
from connectors.mcp import store as sessions
from foundation.text.jsontext import JSON, canonical, digest, normalized
from gateway.models import Operation, Status
from tenants.actors import Actor, actor_for


class NoLongerValid(Exception):
    """The operation may not run any more."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.detail = status, detail


@dataclass(frozen=True)
class AuthorizedCall:
    """The actor and tool as they were when the operation was last found valid."""

    actor: Actor
    catalog: Catalog
    tool: CompiledTool
    checked_at: float = field(default_factory=time.perf_counter)


def arguments_mac(key: str, arguments: JSON) -> str:
    return hmac.digest(key.encode(), canonical(normalized(arguments)).encode(), "sha256").hex()


def bound(operation: Operation) -> JSON:
    return {
        "tenant": operation.tenant_id,
        "operation": str(operation.pk),
        "actor": operation.actor.email,
        "client": {"id": operation.client_id, "name": operation.client_name},
        "tool": operation.tool,
        "tool_version": operation.tool_version,
        "definition": operation.definition,
        "target": operation.target,
        "effect": operation.effect,
        "arguments": operation.masked_arguments,
        "arguments_mac": operation.arguments_mac,
        "object_version": operation.object_version,
        "rule": operation.rule,
    }


def recheck(operation: Operation) -> AuthorizedCall:
    """Raise NoLongerValid unless the operation is still what was asked and granted, by everyone's current rights."""
    if operation.approval and operation.approval.expires_at <= timezone.now():
        raise NoLongerValid(Status.EXPIRED, "Its time ran out before it could run.")
    actor = actor_for(operation.actor_id)
    if actor is None:
        raise NoLongerValid(Status.STALE, "The requester no longer has access to this tenant.")
    if operation.approval and operation.approval.requester_owner_id != actor.owner_id:
        raise NoLongerValid(Status.STALE, "The service account has had a change of owner.")
    catalog = catalog_for(actor)
    if not catalog.tenant.admits(operation.client_id):
        raise NoLongerValid(Status.STALE, "The client that asked for it is now blocked.")
    tool = catalog.exposure(actor, operation.toolset).tools.get(operation.tool)
    if tool is None:
        raise NoLongerValid(Status.STALE, "The requester may no longer use this tool.")
    if stopped := catalog.why_stopped(tool, since=operation.revision):
        raise NoLongerValid(Status.STALE, stopped)
    if catalog.definition(tool) != operation.definition or tool.is_write != operation.is_write:
        raise NoLongerValid(Status.STALE, "The tool, its rules or its connection was edited after the request.")
    arguments = tool.own_arguments(operation.arguments)
    if tool.policy.decide(arguments, actor).as_json() != operation.rule:
        raise NoLongerValid(Status.STALE, "The requester's rights have changed, so another rule now applies.")
    if operation.approval:
        _recheck_approval(operation, operation.approval)
        _recheck_session(operation, operation.approval, tool, actor)
    return AuthorizedCall(actor, catalog, tool)


def _recheck_approval(operation: Operation, approval: Approval) -> None:
    same_arguments = arguments_mac(operation.mac_key, operation.arguments) == operation.arguments_mac
    state_digest = approval.request.get("object_state_digest")
    if state_digest not in (None, digest(approval.object_state)):
        raise NoLongerValid(Status.STALE, "The object's state is not the one that was shown for approval.")
    if not same_arguments or any(approval.request[name] != value for name, value in bound(operation).items()):
        raise NoLongerValid(Status.STALE, "The call is not the one that was shown for approval.")
    if approval.status != Approval.Status.PENDING and not quorum.is_met(approval):
        raise NoLongerValid(Status.STALE, "Someone who approved it no longer has the right to.")


def _recheck_session(operation: Operation, approval: Approval, tool: CompiledTool, actor: Actor) -> None:
    """Nobody should be asked to approve a write that the connector is certain to refuse."""
    connection = tool.row.connection
    if not (tool.is_write and tool.row.mcp and connection) or connection.stateless:
        return
    is_waiting = approval.status == Approval.Status.PENDING
    if is_waiting and sessions.was_lost_since(connection, actor.member_id, operation.created_at):
        raise NoLongerValid(Status.STALE, sessions.loss_notice(connection))

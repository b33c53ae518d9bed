"""A 2025-era host has no `input_required`. Its questions go out as server requests, and we do its retry for it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.utils import timezone
from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST

from foundation.concurrency.threads import in_database
from foundation.db import feed
from foundation.db.feed import Topic
from foundation.scope import all_tenants, tenant_scope
from foundation.text.jsontext import JSON
from gateway.limits import streams
from mcp_endpoint.models import ServerRequest
from mcp_endpoint.protocol import Request, RpcError
from mcp_endpoint.sealing import fingerprint
from tenants.actors import Principal

_PATIENCE = timedelta(minutes=10)
_MAX_ROUNDS = 10
_NO_ANSWER = {"action": "cancel"}

# The server request with this id has got its response.
_RESPONSES = Topic[UUID](lambda ids: ServerRequest.objects.filter(pk__in=ids, response__isnull=False).values_list("pk"))


async def converse(handler: Callable[[Request], Awaitable[JSON]], request: Request) -> JSON:
    for _ in range(_MAX_ROUNDS):
        result = await handler(request)
        if result.get("resultType") != "input_required":
            return result
        with streams.counted(request.principal.actor):
            responses = {key: await _ask(request, question) for key, question in result["inputRequests"].items()}
        for key, question in result["inputRequests"].items():
            if question["method"] != "elicitation/create" and responses[key] == _NO_ANSWER:
                raise RpcError(
                    INVALID_REQUEST, f"This needs {question['method']}, which the host refused. Nothing was done."
                )
        # Minutes may have passed, so the next round runs with the rights of this moment.
        retry = request.params | {"inputResponses": responses, "requestState": result["requestState"]}
        request = replace(await request.with_current_rights(), params=retry)
    raise RpcError(INTERNAL_ERROR, f"The tool still had questions after {_MAX_ROUNDS} rounds.")


async def _ask(request: Request, question: JSON) -> JSON:
    row = await in_database(
        ServerRequest.objects.create, principal=fingerprint(request.principal), expires_at=timezone.now() + _PATIENCE
    )
    params = dict(question.get("params", {}))
    if params.get("mode") == "url":
        params["elicitationId"] = str(row.pk)
    elif request.version != "2025-11-25":
        params.pop("mode", None)
    request.notify({"jsonrpc": "2.0", "id": str(row.pk), "method": question["method"], "params": params})
    look = partial(in_database, _collect, row.pk)
    answered = await feed.wait_until(look, _RESPONSES.of(row.pk), _PATIENCE.total_seconds())
    return dict(answered.response) if answered else _NO_ANSWER


def _collect(request_id: UUID) -> ServerRequest | None:
    if row := ServerRequest.objects.filter(pk=request_id, response__isnull=False).first():
        row.delete()
    return row


def accept_response(principal: Principal, request_id: Any, result: Any) -> bool:
    """Leave a host's response for the instance that is waiting for it. False if nobody asked this caller that."""
    try:
        key = UUID(str(request_id))
    except ValueError:
        return False
    with tenant_scope(principal.actor.tenant):
        waiting = ServerRequest.objects.filter(pk=key, principal=fingerprint(principal), response__isnull=True)
        is_awaited = bool(waiting.update(response=result if isinstance(result, dict) else _NO_ANSWER))
    _RESPONSES.notify(key)
    return is_awaited


def clear_expired() -> None:
    with all_tenants():
        ServerRequest.objects.filter(expires_at__lt=timezone.now()).delete()

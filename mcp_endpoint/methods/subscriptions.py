"""Telling a host what has changed, among the things that its caller may see."""

from dataclasses import replace
from typing import NoReturn
from uuid import UUID

from mcp_types import SERVER_INFO_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS

from catalog.compiled.snapshots import Exposure
from foundation.concurrency.threads import in_database
from foundation.db import feed
from foundation.text.jsontext import JSON
from gateway.calls.admission import admit, exposure_for
from gateway.limits import streams
from gateway.operations import store
from gateway.operations.results import OperationView
from gateway.operations.status import outlasts_edits
from mcp_endpoint import sessions
from mcp_endpoint.methods import content, tasks
from mcp_endpoint.protocol import SERVER_INFO, Request, RpcError
from tenants.actors import Principal
from tenants.revisions import EDITS

_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
_LISTS = ("tools", "prompts", "resources")


async def subscribe(request: Request) -> JSON:
    if not (await _admitted(request)).runbook_at(request.params["uri"]):
        raise content.resource_not_found(request)
    await in_database(sessions.set_subscribed, request, request.params["uri"], True)
    return {}


async def unsubscribe(request: Request) -> JSON:
    await in_database(sessions.set_subscribed, request, request.params["uri"], False)
    return {}


async def listen(request: Request) -> NoReturn:
    """`subscriptions/listen`, or a 2025-era host's standing stream. It goes on until it is cancelled."""
    with streams.counted(request.principal.actor):
        exposure = await (_admitted(request) if request.is_modern else exposure_for(request.principal))

        wanted: JSON = (
            await _granted(request, exposure) if request.is_modern else {f"{n}ListChanged": True for n in _LISTS}
        )
        followed = [_FollowedTask(task_id) for task_id in wanted.get("taskIds", ())]
        edits = EDITS.of(request.principal.actor.tenant)
        with feed.listen(edits, *(task.watched for task in followed)) as listener:
            if request.is_modern:
                _notify(request, "subscriptions/acknowledged", {"notifications": wanted})
            else:
                request.begin_stream()
            news: set[feed.Watched] = set()
            while True:
                request = await request.with_current_rights()
                before, exposure = exposure, await exposure_for(request.principal)
                if exposure is not before:
                    await _tell_of_edits(request, wanted, before, exposure)
                for task in followed:
                    await task.tell_if_changed(request, has_news=task.watched in news)
                news = await listener.changed()


def closing_response(request: Request) -> JSON | None:
    """What tells a host that we ended its stream on purpose. A 2025-era host's standing stream just ends."""
    meta = {SERVER_INFO_META_KEY: SERVER_INFO, _SUBSCRIPTION_ID: request.id}
    response = {"jsonrpc": "2.0", "id": request.id, "result": {"resultType": "complete", "_meta": meta}}
    return response if request.is_modern else None


async def _admitted(request: Request) -> Exposure:
    with await admit(request.call(request.method)) as admission:
        return admission.exposure


async def _granted(request: Request, exposure: Exposure) -> JSON:
    """What does not exist and what is not the caller's are both left out."""
    asked = request.params["notifications"]
    uris, task_ids = asked.get("resourceSubscriptions") or [], asked.get("taskIds") or []
    if task_ids and not request.takes_task:
        raise RpcError.needs_tasks()
    if not isinstance(task_ids, list) or len(uris) + len(task_ids) > sessions.MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, f"A stream can follow {sessions.MAX_SUBSCRIPTIONS} resources and tasks at most.")
    own = {str(view.operation.pk) for task_id in task_ids if (view := await tasks.find_task(request, task_id))}
    granted: JSON = {f"{name}ListChanged": asked.get(f"{name}ListChanged") is True for name in _LISTS}
    granted |= {"resourceSubscriptions": [u for u in dict.fromkeys(uris) if exposure.runbook_at(u)]}
    return {key: value for key, value in (granted | {"taskIds": sorted(own)}).items() if value}


async def _tell_of_edits(request: Request, wanted: JSON, before: Exposure, now: Exposure) -> None:
    for name in _LISTS:
        if wanted.get(f"{name}ListChanged") and content.LISTINGS[name](before) != content.LISTINGS[name](now):
            _notify(request, f"{name}/list_changed", {})
    uris = wanted.get("resourceSubscriptions", [])
    for uri in uris if request.is_modern else (await in_database(sessions.settings_of, request)).uris:
        old, new = (row and (row.pk, row.version) for row in (before.runbook_at(uri), now.runbook_at(uri)))
        if old != new:
            _notify(request, "resources/updated", {"uri": uri})


class _FollowedTask:
    def __init__(self, task_id: str) -> None:
        self._id, self.watched = task_id, store.PROGRESS.of(UUID(task_id))
        self._told: JSON = {}
        self._seen: tuple[Principal, OperationView] | None = None

    async def tell_if_changed(self, request: Request, *, has_news: bool) -> None:
        """Without news of its own, it is read again only if an edit bears on it."""
        if self._told.get("status") in tasks.ENDED:
            return
        if self._seen and not has_news and await outlasts_edits(*self._seen, request.principal.actor):
            return
        view = await tasks.find(request := replace(request, params={"taskId": self._id}))
        task, self._seen = (
            await tasks.describe(request, view),
            (request.principal, view) if view.operation.is_open else None,
        )
        if self._told != (gist := task | {"lastUpdatedAt": None}):
            self._told = gist
            _notify(request, "tasks", task)


def _notify(request: Request, name: str, params: JSON) -> None:
    meta = {"_meta": params.get("_meta", {}) | {_SUBSCRIPTION_ID: request.id}} if request.is_modern else {}
    request.notify({"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params | meta})

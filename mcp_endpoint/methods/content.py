"""Listing, and reading runbooks and prompts. Each list is whole, because some hosts read only a first page."""

from collections.abc import Awaitable, Callable

from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS

from catalog.models import Runbook
from catalog.snapshots import Exposure
from foundation.jsontext import JSON
from gateway import pipeline, reading
from gateway.calls import Call, NotFound, Questions
from mcp_endpoint import rounds
from mcp_endpoint.methods.server import cacheable
from mcp_endpoint.protocol import Request, RpcError

_LEGACY_RESOURCE_NOT_FOUND = -32002


async def _exposure(request: Request) -> Exposure:
    if request.params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "The cursor is not valid. List again without one.")
    return (await pipeline.exposure_for(request.principal))[1]


async def list_tools(request: Request) -> JSON:
    return cacheable(request, {"tools": pipeline.tool_listings(await _exposure(request))})


async def list_prompts(request: Request) -> JSON:
    return cacheable(request, {"prompts": [prompt.listing for prompt in (await _exposure(request)).prompts.values()]})


def _described(runbook: Runbook) -> JSON:
    mime_type = runbook.mime_type or ("" if runbook.connection else reading.MARKDOWN)
    details = {"title": runbook.title, "description": runbook.description, "mimeType": mime_type}
    return {"name": runbook.title or runbook.uri} | {key: value for key, value in details.items() if value}


async def list_resources(request: Request) -> JSON:
    runbooks = (await _exposure(request)).runbooks.values()
    return cacheable(request, {"resources": [{"uri": r.uri, **_described(r)} for r in runbooks if not r.is_template]})


async def list_resource_templates(request: Request) -> JSON:
    runbooks = (await _exposure(request)).runbooks.values()
    templates = [{"uriTemplate": r.uri, **_described(r)} for r in runbooks if r.is_template]
    return cacheable(request, {"resourceTemplates": templates})


async def _read(request: Request, name: str, read: Callable[[Call], Awaitable[JSON | Questions]]) -> JSON:
    answers = rounds.answers_so_far(request, await rounds.earlier_state(request, name))
    try:
        result = await read(request.call(name, answers=answers))
    except reading.Unavailable as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from None
    return rounds.put_to_caller(request, result, answers) if isinstance(result, Questions) else result


async def read_resource(request: Request) -> JSON:
    uri = request.params["uri"]
    try:
        result = await _read(request, uri, reading.read_runbook)
    except NotFound as error:
        code = INVALID_PARAMS if request.is_modern else _LEGACY_RESOURCE_NOT_FOUND
        raise RpcError(code, str(error), {"uri": uri}) from None
    # Not cached by the host, so that each read is authorized and audited.
    return cacheable(request, result, ttl_ms=0) if "contents" in result else result


async def get_prompt(request: Request) -> JSON:
    return await _read(request, request.params["name"], reading.get_prompt)

"""Listing, and reading runbooks and prompts. Each list is whole, because some hosts read only a first page."""

from mcp_types.jsonrpc import INVALID_PARAMS

from catalog.snapshots import Exposure
from foundation.jsontext import JSON
from gateway import pipeline, reading
from gateway.calls import NotFound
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


async def list_resources(request: Request) -> JSON:
    resources = [
        {"uri": runbook.uri, "name": runbook.title or runbook.uri, "mimeType": reading.MARKDOWN}
        | {key: getattr(runbook, key) for key in ("title", "description") if getattr(runbook, key)}
        for runbook in (await _exposure(request)).runbooks.values()
    ]
    return cacheable(request, {"resources": resources})


async def list_resource_templates(request: Request) -> JSON:
    await _exposure(request)
    return cacheable(request, {"resourceTemplates": []})


async def read_resource(request: Request) -> JSON:
    uri = request.params["uri"]
    try:
        # Not cached by the host, so that each read is authorized and audited.
        return cacheable(request, await reading.read_runbook(request.call(uri)), ttl_ms=0)
    except NotFound as error:
        raise RpcError(
            INVALID_PARAMS if request.is_modern else _LEGACY_RESOURCE_NOT_FOUND, str(error), {"uri": uri}
        ) from None


async def get_prompt(request: Request) -> JSON:
    return await reading.get_prompt(request.call(request.params["name"]))

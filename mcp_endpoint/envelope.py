"""Reading a JSON-RPC message, and telling which era it belongs to."""

from datetime import timedelta
from typing import Any

from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from foundation import jsontext
from foundation.jsontext import JSON
from mcp_endpoint import sealing
from mcp_endpoint.methods.server import agreed_version
from mcp_endpoint.protocol import LEGACY_VERSIONS, Request, RpcError
from tenants.actors import Principal

SESSION_HEADER = "mcp-session-id"
_SESSION_LIFETIME = timedelta(days=30)


def parse(body: bytes) -> JSON:
    try:
        message = jsontext.parse(body)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not valid JSON: {error}.", status=400) from None
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise RpcError(INVALID_REQUEST, "The body must be one JSON-RPC 2.0 message.", status=400)
    if "method" not in message and {"result", "error"}.isdisjoint(message):
        raise RpcError(INVALID_REQUEST, "The message has no method.", status=400)
    if "method" in message and not (
        isinstance(message["method"], str) and isinstance(message.get("params"), dict | None)
    ):
        raise RpcError(INVALID_REQUEST, "method must be a string, and params an object.", status=400)
    if "method" in message and "id" in message and id_of(message) is None:
        raise RpcError(INVALID_REQUEST, "id must be a string or an integer.", status=400)
    return message


def id_of(message: JSON) -> str | int | None:
    request_id = message.get("id")
    return request_id if type(request_id) in (str, int) else None


def to_request(message: JSON, principal: Principal, headers: dict[str, str]) -> Request:
    params = message.get("params") or {}
    meta, header = params.get("_meta"), headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    is_initialize = message["method"] == "initialize"
    if (
        (isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta)
        or message["method"] == "server/discover"
        or (header not in (None, *LEGACY_VERSIONS) and not is_initialize)
    ):
        version, capabilities = _modern(message, headers)
    elif is_initialize:
        version, capabilities = agreed_version(params), {}
    else:
        session = _session(headers, principal)
        version, capabilities = header or session.get("version", LEGACY_VERSIONS[-1]), session.get("capabilities", {})
    return Request(principal, message["id"], message["method"], params, version, capabilities, headers)


def _modern(message: JSON, headers: dict[str, str]) -> tuple[str, JSON]:
    name_param = "taskId" if message["method"].startswith("tasks/") else None
    route = inbound.classify_inbound_request(message, headers=headers, name_param=name_param)
    if isinstance(route, inbound.InboundLadderRejection):
        raise RpcError(route.code, route.message, route.data, status=400)
    if not isinstance(route.client_capabilities, dict):
        raise RpcError(INVALID_PARAMS, "The client's capabilities must be an object.", status=400)
    return route.protocol_version, route.client_capabilities


def new_session(request: Request) -> str:
    """A session id is the sealed result of `initialize`, so any instance can read it and none has to store it."""
    declared: Any = request.params.get("capabilities") or {}
    capabilities: JSON = {
        feature: {mode: {} for mode in ("form", "url", "tools") if mode in declared[feature]}
        for feature in ("elicitation", "sampling", "roots")
        if isinstance(declared.get(feature), dict)
    }
    state = {"version": request.version, "capabilities": capabilities}
    return sealing.seal(state, request.principal, "session", _SESSION_LIFETIME)


def _session(headers: dict[str, str], principal: Principal) -> JSON:
    if SESSION_HEADER not in headers:
        return {}
    session = sealing.unseal(headers[SESSION_HEADER], principal, "session")
    if session is None:
        raise RpcError(INVALID_REQUEST, "This session is not known. Initialize again.", status=404)
    return session

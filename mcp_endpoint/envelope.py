"""Reading a JSON-RPC message, and telling which era it belongs to."""

from typing import Any

from mcp.shared import inbound
from mcp_types import PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR

from foundation.text import jsontext
from foundation.text.jsontext import JSON
from mcp_endpoint import sealing, sessions
from mcp_endpoint.methods.server import agreed_version
from mcp_endpoint.protocol import LEGACY_VERSIONS, STANDING_STREAM, Request, RpcError
from tenants.actors import Principal

SESSION_HEADER = "mcp-session-id"


def parse(body: bytes) -> Any:
    try:
        return jsontext.parse(body, exact=True)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not valid JSON: {error}.", status=400) from None


def is_batch(body: Any, headers: dict[str, str]) -> bool:
    """Only 2025-03-26 has them."""
    return isinstance(body, list) and headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER) in (None, LEGACY_VERSIONS[-1])


def checked(message: Any) -> JSON:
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
    # The pipeline refuses such an argument, in words that reach the model.
    params = message["params"] | {"arguments": None} if isinstance(message.get("params"), dict) else None
    if jsontext.inexact_place(message | {"params": params}) is not None:
        raise RpcError(INVALID_PARAMS, "A number has more digits than can be kept exactly.", status=400)
    return message


def id_of(message: JSON) -> str | int | None:
    request_id = message.get("id")
    return request_id if type(request_id) in (str, int) else None


def cancelled_id(message: JSON) -> str | int | None:
    """The id of the request that this notification cancels, if it cancels one."""
    is_cancellation = message["method"] == "notifications/cancelled"
    return id_of({"id": (message.get("params") or {}).get("requestId")}) if is_cancellation else None


def to_request(message: JSON, principal: Principal, headers: dict[str, str], *, over_http: bool = True) -> Request:
    params = message.get("params") or {}
    meta, header = params.get("_meta"), headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER)
    is_initialize, visible_headers = message["method"] == "initialize", headers if over_http else None
    extra: JSON = {"session": headers.get(SESSION_HEADER, "")}
    if (
        (isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta)
        or message["method"] == "server/discover"
        or (header not in (None, *LEGACY_VERSIONS) and not is_initialize)
    ):
        version, capabilities = _modern(message, visible_headers)
        extra = {"log_level": params["_meta"].get("io.modelcontextprotocol/logLevel")}
    elif is_initialize:
        version, capabilities = agreed_version(params), {}
    else:
        session = _session(headers, principal)
        version, capabilities = header or session.get("version", LEGACY_VERSIONS[-1]), session.get("capabilities", {})
    return Request(principal, message["id"], message["method"], params, version, capabilities, visible_headers, **extra)


def standing_stream(principal: Principal, headers: dict[str, str]) -> Request | None:
    """What a GET asks for. None unless it comes from a 2025-era session."""
    if SESSION_HEADER not in headers or headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER) not in (
        None,
        *LEGACY_VERSIONS,
    ):
        return None
    return to_request({"id": None, "method": STANDING_STREAM}, principal, headers)


def _modern(message: JSON, headers: dict[str, str] | None) -> tuple[str, JSON]:
    name_param = "taskId" if message["method"] in ("tasks/get", "tasks/update", "tasks/cancel") else None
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
    return sealing.seal(state, request.principal, "session", sessions.LIFETIME)


def _session(headers: dict[str, str], principal: Principal) -> JSON:
    if SESSION_HEADER not in headers:
        return {}
    session = sealing.unseal_session(headers[SESSION_HEADER], principal)
    if session is None:
        raise RpcError(INVALID_REQUEST, "This session is not known. Initialize again.", status=404)
    return session

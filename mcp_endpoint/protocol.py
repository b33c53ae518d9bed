"""A request as handlers see it, whatever transport and era it came in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any, cast

from mcp_types.jsonrpc import INVALID_REQUEST, MISSING_REQUIRED_CLIENT_CAPABILITY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from foundation.text import jsontext
from foundation.text.jsontext import JSON
from foundation.tracing import continue_trace
from gateway.calls.call import Call
from tenants.actors import Principal, load_actor

LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
VERSIONS = (*MODERN_PROTOCOL_VERSIONS, *LEGACY_VERSIONS)
TASKS = "io.modelcontextprotocol/tasks"
SKILLS = "io.modelcontextprotocol/skills"
# MCP asks that a server's own codes lie outside the range that JSON-RPC reserves, -32768 to -32000.
THROTTLED = -31029
CANCELLED = -32800
# What a 2025-era host's GET stream is dispatched as. No request can name it, since a method must be a string.
STANDING_STREAM: Any = object()
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
SERVER_INFO = {"name": "signalbox", "title": "Signalbox", "version": version("signalbox-mcp")}


class Prepared(list[JSON]):
    """A list in a result that many responses share, and that is written out only once."""

    def __init__(self, items: list[JSON]) -> None:
        super().__init__(items)
        self.json = jsontext.encode(items)


def encode(message: JSON | list[JSON]) -> bytes:
    result = message.get("result") if isinstance(message, dict) else None
    for name, value in (result or {}).items():
        if type(value) is Prepared:
            # Last in the message, so that the text ends in `[]}}`.
            rest: JSON = {key: part for key, part in (result or {}).items() if key != name} | {name: []}
            text = jsontext.encode({"jsonrpc": "2.0", "id": cast(JSON, message)["id"], "result": rest})
            return text[:-4] + value.json + b"}}"
    return jsontext.encode(message)


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None, *, status: int = 200) -> None:
        super().__init__(message)
        self.code, self.message, self.data, self.status = code, message, data, status

    @classmethod
    def missing_capability(cls, capabilities: JSON) -> "RpcError":
        message = "This needs a client capability that the request does not declare."
        return cls(MISSING_REQUIRED_CLIENT_CAPABILITY, message, {"requiredCapabilities": capabilities}, status=400)

    @classmethod
    def needs_tasks(cls) -> "RpcError":
        return cls.missing_capability({"extensions": {TASKS: {}}})

    def response(self, request_id: str | int | None) -> JSON:
        data = {} if self.data is None else {"data": self.data}
        return {"jsonrpc": "2.0", "id": request_id, "error": {"code": self.code, "message": self.message, **data}}


@dataclass(slots=True)
class Request:
    principal: Principal
    id: str | int
    method: str
    params: JSON
    version: str
    capabilities: JSON
    # None where the transport has no headers.
    headers: dict[str, str] | None = None
    session: str = ""
    # The lowest level of log message that the host wants, if any.
    log_level: str | None = None
    # Starts the response before there is anything to say.
    begin_stream: Callable[[], None] = field(default=lambda: None)
    # Sends a message ahead of the response. It may be called from any thread.
    notify: Callable[[JSON], None] = field(default=lambda message: None)
    # Checks the request's token again. It raises if the token no longer works.
    authenticate: Callable[[], Awaitable[object]] | None = None

    @property
    def is_modern(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    @property
    def meta(self) -> JSON:
        meta = self.params.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def takes_task(self) -> bool:
        extensions = self.capabilities.get("extensions")
        return self.is_modern and isinstance(extensions, dict) and TASKS in extensions

    async def with_current_rights(self) -> "Request":
        """For a request that has been open for a while."""
        actor = await load_actor(self.principal.actor.tenant, self.principal.actor.member_id)
        if actor is None:
            raise RpcError(INVALID_REQUEST, "You no longer have access to this tenant.")
        return replace(self, principal=replace(self.principal, actor=actor))

    @property
    def traceparent(self) -> Any:
        return self.meta.get("traceparent") or (self.headers or {}).get("traceparent")

    def call(self, name: str, **fields: Any) -> Call:
        arguments = self.params.get("arguments") or {}
        declared = [feature for feature in ("roots", "sampling") if isinstance(self.capabilities.get(feature), dict)]
        fields |= {"declared": (*declared, *["logging"] * bool(self.log_level)), "log": self._log}
        fields["authenticate"] = self.authenticate
        return Call(
            self.principal, name, arguments, continue_trace(self.traceparent), ask_modes=self.ask_modes, **fields
        )

    def _log(self, level: str, data: Any) -> None:
        if self.log_level in LOG_LEVELS and level in LOG_LEVELS[LOG_LEVELS.index(self.log_level) :]:
            self.notify({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": level, "data": data}})

    @property
    def ask_modes(self) -> tuple[str, ...]:
        declared = self.capabilities.get("elicitation")
        # An empty declaration means forms.
        return (
            tuple(m for m in ("form", "url") if m in (declared or {"form": {}})) if isinstance(declared, dict) else ()
        )

    def lacks(self, questions: JSON) -> JSON:
        """The capabilities that these input requests need and the client did not declare."""
        missing: JSON = {}
        for question in questions.values():
            feature = question["method"].partition("/")[0]
            declared = self.capabilities.get(feature)
            if feature == "elicitation":
                mode = question["params"].get("mode", "form")
                if mode not in self.ask_modes:
                    missing.setdefault(feature, {})[mode] = {}
            elif {"tools", "toolChoice"} & question["params"].keys() and not (
                isinstance(declared, dict) and "tools" in declared
            ):
                missing[feature] = {"tools": {}}
            elif not isinstance(declared, dict):
                missing[feature] = {}
        return missing

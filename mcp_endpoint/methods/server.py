"""What the server says about itself."""

from foundation.concurrency.threads import in_database
from foundation.text.jsontext import JSON
from mcp_endpoint import sessions
from mcp_endpoint.protocol import LEGACY_VERSIONS, SERVER_INFO, SKILLS, TASKS, VERSIONS, Request

_CAPABILITIES: JSON = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "prompts": {"listChanged": True},
    "completions": {},
    "logging": {},
}
_INSTRUCTIONS = (
    "Signalbox governs these tools. Read the runbooks before you act: they are resources, and search_runbooks finds "
    "them too. A write takes an operation_key: make up a new one for each action, and reuse it only to retry that "
    "action. If a write is waiting for approval, give the user its link and check on it with operation_status."
)


def cacheable(request: Request, result: JSON, ttl_ms: int = 30_000) -> JSON:
    """Everything depends on who asks, so nothing may be shared between callers."""
    return result | {"ttlMs": ttl_ms, "cacheScope": "private"} if request.is_modern else result


async def discover(request: Request) -> JSON:
    capabilities: JSON = _CAPABILITIES | {"extensions": {TASKS: {}, SKILLS: {}}}
    result = {"supportedVersions": VERSIONS, "capabilities": capabilities, "instructions": _INSTRUCTIONS}
    return cacheable(request, result)


def agreed_version(params: JSON) -> str:
    asked = params.get("protocolVersion")
    return asked if isinstance(asked, str) and asked in LEGACY_VERSIONS else LEGACY_VERSIONS[0]


async def initialize(request: Request) -> JSON:
    version = agreed_version(request.params)
    # The older revisions have no place for extensions.
    extensions: JSON = {"extensions": {SKILLS: {}}} if version == LEGACY_VERSIONS[0] else {}
    return {
        "protocolVersion": version,
        "capabilities": _CAPABILITIES | extensions,
        "serverInfo": SERVER_INFO,
        "instructions": _INSTRUCTIONS,
    }


async def ping(request: Request) -> JSON:
    return {}


async def set_log_level(request: Request) -> JSON:
    await in_database(sessions.set_log_level, request, request.params["level"])
    return {}

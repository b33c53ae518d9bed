"""State that crosses the client: encrypted, bound to the principal and to a purpose, and expiring."""

import json
import time
from datetime import timedelta
from functools import cache, lru_cache
from typing import Any

from mcp.server.request_state import AESGCMRequestStateCodec, InvalidRequestState

from foundation import keys
from foundation.text.jsontext import JSON, canonical, digest
from tenants.actors import Principal


@cache
def _codec() -> AESGCMRequestStateCodec:
    return AESGCMRequestStateCodec(keys.derive("sealing"))


def fingerprint(principal: Principal, purpose: Any = None) -> str:
    return digest([principal.actor.tenant, principal.actor.member_id, principal.client_id, principal.toolset, purpose])


def seal(state: JSON, principal: Principal, purpose: Any, lifetime: timedelta) -> str:
    envelope = [fingerprint(principal, purpose), int(time.time() + lifetime.total_seconds()), state]
    return _codec().seal(canonical(envelope).encode())


def unseal(token: str, principal: Principal, purpose: Any) -> JSON | None:
    expires, state = _opened(token, principal, purpose)
    return state if time.time() < expires else None


def unseal_session(token: str, principal: Principal) -> JSON | None:
    """As `unseal`. A session id comes with every request, so what it holds is remembered. Do not change it."""
    expires, state = _opened_session(token, principal, "session") if len(token) < 1000 else (0, None)
    return state if time.time() < expires else None


def _opened(token: str, principal: Principal, purpose: Any) -> tuple[int, JSON | None]:
    try:
        binding, expires, state = json.loads(_codec().unseal(token))
    except InvalidRequestState:
        return 0, None
    return (expires, state) if binding == fingerprint(principal, purpose) else (0, None)


_opened_session = lru_cache(maxsize=2048)(_opened)

"""W3C trace context."""

import re
import secrets
from typing import Any

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-([0-9a-f]{2})")


def continue_trace(parent: Any = None) -> str:
    """A traceparent for our own span: in the caller's trace if it sent a valid one, otherwise in a new trace."""
    match = _TRACEPARENT.fullmatch(parent) if isinstance(parent, str) else None
    trace, flags = match.groups() if match else (secrets.token_hex(16), "00")
    return f"00-{trace}-{secrets.token_hex(8)}-{flags}"


def trace_id(traceparent: str) -> str:
    return traceparent[3:35]

"""The ASGI application. The MCP endpoint and the probes sit beside Django, outside its middleware."""

import os
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "platform_core.settings")
_django: Any = get_asgi_application()

from console.routing import websockets  # noqa: E402
from mcp_endpoint import app as mcp  # noqa: E402
from platform_core import health  # noqa: E402


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    # TLS ends at a proxy. The public URL says what the scheme is, so no forwarded header has to be trusted.
    await _django({**scope, "scheme": settings.SIGNALBOX_URL.partition(":")[0]}, receive, send)


_routes: list[tuple[str, Any]] = [
    (r"^(?:t/[^/]+/)?mcp(?:/.*)?$", mcp.application),
    (r"^healthz/?$", health.alive),
    (r"^readyz/?$", health.ready),
    (r"^metrics/?$", health.metrics),
    (r"", _pages),
]

_http = URLRouter([re_path(pattern, app) for pattern, app in _routes])
application = ProtocolTypeRouter({"http": _http, "websocket": URLRouter(websockets)})

"""The ASGI application. The MCP endpoint and the probes sit beside Django, outside its middleware."""

import os
import re
from typing import Any

from channels.routing import URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "platform_core.settings")
_django: Any = get_asgi_application()

from console.routing import websockets  # noqa: E402
from mcp_endpoint import app as mcp  # noqa: E402
from platform_core import bodies, health  # noqa: E402

_MCP = re.compile(r"/(?:t/[^/]+/)?mcp(?:/.*)?")
_PROBES = {"/healthz": health.alive, "/readyz": health.ready, "/metrics": health.metrics}
_sockets = URLRouter(websockets)


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "websocket":
        await _sockets(scope, receive, send)
    elif scope["type"] != "http":
        raise ValueError(f"Signalbox needs no {scope['type']} events.")
    elif _MCP.fullmatch(scope["path"]):
        await mcp.application(scope, receive, send)
    elif probe := _PROBES.get(scope["path"].removesuffix("/")):
        await probe(scope, receive, send)
    else:
        # TLS ends at a proxy. The public URL says what the scheme is, so no forwarded header has to be trusted.
        await bodies.within_limit(_django, {**scope, "scheme": settings.SIGNALBOX_URL.partition(":")[0]}, receive, send)

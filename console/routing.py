"""The console's WebSockets."""

from typing import Any

from channels.sessions import CookieMiddleware
from django.urls import path, re_path

from console.live import InboxConsumer, RequestConsumer


async def _refuse(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "websocket.close"})


websockets = [
    path("t/<slug:tenant>/inbox", CookieMiddleware(InboxConsumer.as_asgi()), name="inbox_socket"),
    path("t/<slug:tenant>/live/<uuid:key>", CookieMiddleware(RequestConsumer.as_asgi()), name="request_socket"),
    re_path("", _refuse),  # type: ignore[arg-type]  # Channels routes to ASGI applications
]

"""Probes for load balancers. They answer for any Host, and tell nothing about tenants."""

from typing import Any

from django.db import Error as DatabaseError

from audit.models import SigningKey
from foundation.threads import in_database


async def _answer(send: Any, status: int, text: bytes) -> None:
    headers = [(b"content-type", b"text/plain"), (b"cache-control", b"no-store")]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text})


async def alive(scope: Any, receive: Any, send: Any) -> None:
    await _answer(send, 200, b"ok\n")


async def ready(scope: Any, receive: Any, send: Any) -> None:
    try:
        await in_database(SigningKey.objects.exists)
    except DatabaseError:
        await _answer(send, 503, b"the database is not available\n")
    else:
        await _answer(send, 200, b"ok\n")

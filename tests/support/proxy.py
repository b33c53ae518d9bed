"""A loopback proxy that takes its targets in turn, and can add a token for clients that send none."""

import asyncio
from itertools import cycle

import httpx2

from tests.support.servers import Served

_PER_HOP = (b"connection", b"content-length", b"transfer-encoding", b"date", b"server")


def proxy(*targets, public_url, token=None):
    turns = cycle(targets)

    async def relay(scope, body, send):
        own, public = "{}:{}".format(*scope["server"]).encode(), public_url.removeprefix("http://").encode()
        # A foreign Host or Origin passes as it is, so that Signalbox is the one to refuse it.
        headers = [(name, value.replace(own, public)) for name, value in scope["headers"] if name not in _PER_HOP]
        headers += [(b"authorization", f"Bearer {token}".encode())] if token else []
        async with (
            httpx2.AsyncClient(timeout=None, trust_env=False, verify=False) as client,
            client.stream(scope["method"], next(turns) + scope["path"], headers=headers, content=body) as response,
        ):
            kept = [(name, value) for name, value in response.headers.raw if name.lower() not in _PER_HOP]
            await send({"type": "http.response.start", "status": response.status_code, "headers": kept})
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    async def application(scope, receive, send):
        if scope["type"] != "http":
            return
        body, event = b"", {"more_body": True}
        while event.get("more_body"):
            event = await receive()
            body += event.get("body", b"")
        relaying, gone = asyncio.ensure_future(relay(scope, body, send)), asyncio.ensure_future(receive())
        _, unfinished = await asyncio.wait([relaying, gone], return_when=asyncio.FIRST_COMPLETED)
        for task in unfinished:
            task.cancel()

    return Served(application)

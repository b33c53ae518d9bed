"""The service behind the tools. It costs as little as it can, and remembers each write that reaches it.

/TENANT/services/NAME gives a small reply, /TENANT/releases/NAME one of 30 kB, and /TENANT/mcp is an MCP server.
GET /writes lists the writes' names. After GET /hang it answers nothing until GET /resume.
"""

import asyncio
import sys
from hashlib import sha1
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import msgspec
import uvloop

RELEASES = 60
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%b\r\n"
_NAME = {"type": "object", "properties": {"name": {"type": "string"}}}
_CACHED = {"ttlMs": 60_000, "cacheScope": "public"}
_encode = msgspec.json.encode


def _release(number: int) -> dict[str, Any]:
    """With what real replies hold: ids, hashes, URLs, times, fractions, line breaks, quotes and other alphabets."""
    commit = sha1(str(number).encode()).hexdigest()
    return {
        "id": str(uuid5(NAMESPACE_OID, commit)),
        "number": 4000 + number,
        "commit": commit,
        "url": f"https://git.example/shop/checkout/releases/{4000 + number}?tab=notes&from=v4%2F{number}",
        "author": {"login": f"dev{number % 7}", "name": ("Zoë Müller", "Sam Lee", "李明")[number % 3], "bot": False},
        "created_at": f"2026-11-{number % 28 + 1:02}T09:{number:02}:17Z",
        "state": ("live", "superseded", "rolled_back")[number % 3],
        "error_rate": round(number * 0.00137, 5),
        "labels": ["checkout", f"eu-west-{number % 3 + 1}", "canary"],
        "finished_at": None,
        "notes": f'Retry the "authorize" step {number} times.\n\n- Keep the cart when a payment times out.',
    }


_RELEASES = msgspec.Raw(_encode([_release(number) for number in range(RELEASES)]))


class Upstream(asyncio.Protocol):
    writes: list[str] = []
    is_hanging = False

    def connection_made(self, transport: Any) -> None:
        self._transport, self._buffer = transport, b""

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        head, found, body = self._buffer.partition(b"\r\n\r\n")
        fields = head.lower()
        length = int(fields.partition(b"content-length:")[2].partition(b"\r")[0] or 0)
        if not found or len(body) < length:
            return
        self._buffer = b""
        method, path, _ = head.decode().split(" ", 2)
        if (answer := self._answer(method, path, body)) is not None:
            payload, closes = _encode(answer), b"connection: close" in fields
            self._transport.write(_HEAD % (len(payload), b"Connection: close\r\n" * closes) + payload)
            if closes:
                self._transport.close()

    def _answer(self, method: str, path: str, body: bytes) -> object:
        if path in ("/hang", "/resume", "/writes", "/readyz"):
            Upstream.is_hanging = {"/hang": True, "/resume": False}.get(path, Upstream.is_hanging)
            return self.writes if path == "/writes" else {}
        _, tenant, kind, *rest = path.split("/")
        if kind == "mcp":
            return _in_mcp(tenant, msgspec.json.decode(body))
        if method == "POST":
            self.writes.append(rest[0])
        more = {"releases": _RELEASES} if kind == "releases" else {}
        return None if Upstream.is_hanging else _service(tenant, rest[0]) | more


def _service(tenant: str, name: str) -> dict[str, Any]:
    return {"tenant": tenant, "name": name, "release": "v42", "version": 7}


def _in_mcp(tenant: str, request: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any]
    match request["method"]:
        case "tools/call":
            data = _service(tenant, request["params"]["arguments"]["name"])
            result = {"content": [{"type": "text", "text": _encode(data).decode()}], "structuredContent": data}
        case "tools/list":
            result = {"tools": [{"name": "echo", "inputSchema": _NAME}], **_CACHED}
        case _:
            result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **_CACHED}
    return {"jsonrpc": "2.0", "id": request.get("id"), "result": {"resultType": "complete", **result}}


async def main(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Upstream, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))

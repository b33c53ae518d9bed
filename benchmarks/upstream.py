"""The service behind the tools. It costs as little as it can, and remembers each write that reaches it.

GET /writes lists their names. After GET /hang it answers nothing until GET /resume.
"""

import asyncio
import json
import sys
from typing import Any

import uvloop

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%b\r\n"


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
        if (answer := self._answer(method, path)) is not None:
            payload, closes = json.dumps(answer).encode(), b"connection: close" in fields
            self._transport.write(_HEAD % (len(payload), b"Connection: close\r\n" * closes) + payload)
            if closes:
                self._transport.close()

    def _answer(self, method: str, path: str) -> object:
        if path in ("/hang", "/resume", "/writes", "/readyz"):
            Upstream.is_hanging = {"/hang": True, "/resume": False}.get(path, Upstream.is_hanging)
            return self.writes if path == "/writes" else {}
        _, tenant, _, name = path.split("/")
        if method == "POST":
            self.writes.append(name)
        return None if Upstream.is_hanging else {"tenant": tenant, "name": name, "release": "v42", "version": 7}


async def main(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Upstream, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))

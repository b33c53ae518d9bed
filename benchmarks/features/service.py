"""A service behind TLS. GET /rows/N answers with N rows of 100 bytes, and POST /rows/N with how much it was sent."""

import json
import ssl
import sys
from functools import cache

from aiohttp import web


@cache
def _rows(count: int) -> str:
    return json.dumps({"rows": [{"id": n, "line": f"{n:>7} GET /basket/items 200 " * 3} for n in range(count)]})


async def read(request: web.Request) -> web.Response:
    return web.json_response(text=_rows(int(request.match_info["count"])))


async def write(request: web.Request) -> web.Response:
    return web.json_response({"length": len((await request.json())["note"])})


if __name__ == "__main__":
    app, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    app.add_routes([web.get("/rows/{count}", read), web.post("/rows/{count}", write)])
    tls.load_cert_chain(sys.argv[2])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), ssl_context=tls, access_log=None)

"""A tiny feature-flag service for docs/tutorial.md. It keeps its flags in memory.

python examples/flags.py [PORT]
"""

import sys
from typing import Any

from aiohttp import web

flags: dict[str, dict[str, Any]] = {"new-checkout": {"enabled": False, "version": 1}}


async def flag(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in flags:
        return web.json_response({"error": "no such flag"}, status=404)
    if request.method == "PUT":
        enabled, version = (await request.json())["enabled"], flags[name]["version"]
        if request.headers.get("If-Match") != f'"{version}"':
            return web.json_response({"error": "the flag has changed"}, status=412)
        flags[name] = {"enabled": enabled, "version": version + 1}
    return web.json_response({"name": name, **flags[name]})


if __name__ == "__main__":
    application = web.Application()
    application.add_routes([web.get("/flags/{name}", flag), web.put("/flags/{name}", flag)])
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 9000)

"""A tenant as its people use it, for the measurements of approvals and waiting."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from queue import Queue
from typing import Any

import httpx2
import uvloop
from aiohttp import web

from benchmarks import load, rig


class Service:
    """An upstream in this process, so that a write's arrival is timed by the same clock as its cause.

    A name that begins with `slow` is answered after a second, and one that begins with `large` with 300 kB.
    """

    def __init__(self) -> None:
        self.port = rig.free_port()
        self.writes: Queue[tuple[str, float]] = Queue()
        self._rows = json.dumps([{"id": n, "note": f"Release {n} of the checkout service."} for n in range(5000)])

    async def answer(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if name.startswith("slow"):
            await asyncio.sleep(1)
        elif request.method == "POST":
            self.writes.put((name, time.perf_counter()))
        rows = self._rows if name.startswith("large") else "[]"
        return web.json_response(text=f'{json.dumps(dict(request.match_info))[:-1]}, "rows": {rows}}}')


@contextmanager
def service() -> Iterator[Any]:
    running, application, loop = Service(), web.Application(), uvloop.new_event_loop()
    application.router.add_route("*", "/{tenant}/services/{name}", running.answer)
    loop.run_until_complete((runner := web.AppRunner(application, shutdown_timeout=1)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", running.port, backlog=2048).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield running
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def cpu_seconds(server: rig.Service) -> float:
    return float(sum(server.process.cpu_times()[:2]))


async def share_of_a_core(server: rig.Service, seconds: float) -> str:
    before = cpu_seconds(server)
    await asyncio.sleep(seconds)
    return f"{(cpu_seconds(server) - before) / seconds:.1%} of a core"


class Company:
    """`seeded` is from `Site.seed`. Its admin approves, and with a `token` for the API edits."""

    def __init__(self, server: rig.Service, slug: str, seeded: dict[str, Any], token: str = "") -> None:
        self.port, self.slug, self.tokens = server.port, slug, seeded["tokens"][slug]
        self._client = partial(httpx2.Client, trust_env=False, timeout=120, base_url=f"http://127.0.0.1:{server.port}")
        self._browser = self._client(cookies=dict([seeded["cookie"].split("=")]))
        self._api = self._client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def caller(self, member: int = 0) -> load.Caller:
        return load.Caller(self.port, self.slug, self.tokens[member])

    def call(self, tool: str, status: str, member: int = 0, **arguments: Any) -> str:
        async def one() -> Any:
            caller = await self.caller(member).connect()
            try:
                return await caller.result("tools/call", {"name": tool, "arguments": arguments})
            finally:
                caller.writer.close()

        return require_status(uvloop.run(one()), status)

    def ask(self, member: int = 0, name: str = "") -> str:
        name = name or f"held-{load.new_name()}"
        return self.call("deploy", "pending_approval", member, name=name, operation_key=name)

    def page(self, path: str) -> str:
        return self._browser.get(path).raise_for_status().text

    def approve(self, key: str) -> float:
        """Open its page and press the button. Returns the time of the press."""
        path = f"/t/{self.slug}/operations/{key}"
        form = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', self.page(path)))
        pressed = time.perf_counter()
        self._browser.post(path, data=form | {"decision": "approve"})
        return pressed

    def edit(self, path: str, body: object, status: int = 200, method: str = "PATCH") -> float:
        """Returns the seconds that it took."""
        response = self._api.request(method, f"/api/v1/t/{self.slug}/{path}", json=body)
        if response.status_code != status:
            raise load.WrongReply(f"{path}: {response.status_code} {response.text[:300]}")
        return response.elapsed.total_seconds()


def api_token(site: rig.Site, slug: str) -> str:
    return site.run(rig.SIGNALBOX, "token", "--tenant", slug, "--user", f"admin@{slug}.example", "--api").strip()


def require_status(result: Any, status: str) -> str:
    """Returns the operation's id."""
    operation = result.get("_meta", {}).get("signalbox/operation", {})
    if operation.get("status") != status:
        raise load.WrongReply(f"It should be {status}, and the answer is {result}")
    return str(operation["id"])

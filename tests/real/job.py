"""The main job, and the same job with a colleague's change in the middle of it."""

import asyncio
import json
import secrets

from mcp import Client
from mcp.client.oauth import BearerAuth

from catalog.formats import yamltext
from tests.support.host import operation
from tests.support.processes import Server, signalbox
from tests.support.upstream import Upstream
from tests.support.world import run_worker

POINTS = ["after the read", "after the request", "after the page", "after the approval", "after the last check"]


class Tap(Upstream):
    """Passes each request on to a real service, and counts the writes. `before_write` runs just before one passes."""

    def __init__(self, service):
        super().__init__()
        self.service, self.before_write = service, lambda: None

    def answer(self, request):
        if request.method != "GET":
            self.before_write()
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        response = self.service.request(request.method, request.path, headers=headers, content=request.body)
        kept = {name: response.headers[name] for name in ("Content-Type", "ETag") if name in response.headers}
        return response.status_code, response.content, kept


def set_up(world, service, tools, url=None, **settings):
    token = service.headers.get("Authorization", "").removeprefix("Bearer ")
    auth = {"auth": {"type": "bearer", "secret": token}} if token else {}
    world.put("connection", {"name": "real", "url": url or str(service.base_url), **auth, **settings})
    for tool in yamltext.load(tools):
        world.expose(tool | {"connection": "real"})


def run_main_job(world, folder, read, write):
    """With a server process, the official client and the commands: read, ask, approve, and verify the receipt."""

    async def play(url):
        async with Client(f"{url}/t/{world.slug}/mcp", auth=BearerAuth(token)) as host:
            version = (await host.call_tool(*read)).meta["signalbox/version"]
            arguments = write[1] | {"object_version": version, "operation_key": secrets.token_hex(8)}
            asked = (await host.call_tool(write[0], arguments)).meta["signalbox/operation"]
            assert asked["status"] == "pending_approval"
            await asyncio.to_thread(world.decide, "cho", asked["id"])
            done = await host.call_tool("operation_status", {"id": asked["id"], "wait_seconds": 45})
            assert done.meta["signalbox/operation"]["status"] == "succeeded", done.content
            assert (await host.call_tool(write[0], arguments)).meta["signalbox/operation"]["replayed"]
            return asked["id"]

    token = world.token("ben")
    with Server() as server:
        asked = asyncio.run(play(server.ready().url))
    (folder / "key.pem").write_text(signalbox("audit", "key").stdout)
    (folder / "receipt.json").write_text(signalbox("audit", "receipt", "--tenant", world.slug, asked).stdout)
    checked = signalbox("audit", "verify-receipt", folder / "receipt.json", "--key", folder / "key.pem")
    assert checked.stdout.strip().endswith("succeeded.")
    receipt = json.loads((folder / "receipt.json").read_text())
    assert [decision["by"] for decision in receipt["decisions"]] == [world.email("cho")]
    assert len(world.events("operation.started", operation=asked)) == 1
    return asked


def run_with_change(world, tap, read, write, point, change):
    """Returns the operation, after `change` was made once at that point."""
    changes = [change]

    def egress(here):
        if here == point and changes:
            changes.pop()()

    host = world.host()
    version = host.call(read[0], **read[1])["_meta"]["signalbox/version"]
    egress("after the read")
    asked = operation(host.call(write[0], **write[1], object_version=version, operation_key="k"))["id"]
    egress("after the request")
    if world.operation(asked).approval:
        world.browser("cho").get(world.page(asked))
        egress("after the page")
        world.decide("cho", asked)
    egress("after the approval")
    tap.before_write = lambda: egress("after the last check")
    run_worker()
    assert not changes
    return world.operation(asked)

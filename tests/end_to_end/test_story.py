"""The running story, against a real daphne process, with the official client and Chromium."""

import asyncio
import json
import re
from importlib.resources import files
from types import SimpleNamespace
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.shared.exceptions import MCPError
from playwright.async_api import expect

from foundation.scope import tenant_scope
from incidents import samples
from tests.support.host import Host, http
from tests.support.processes import Server, run_here, signalbox
from tests.support.upstream import Upstream
from tests.support.world import new_slug


@pytest.fixture(scope="module")
def daphne():
    with Server(rigging=["loopback-documents"], own_origin=True) as server:
        yield server.ready()
    assert "Traceback" not in server.output


@pytest.fixture
def tenants(tmp_path):
    """The demo's two tenants, under names of this test's own."""
    slugs = {"acme": new_slug(), "globex": new_slug()}
    for sample, slug in slugs.items():
        bundle = (files("incidents") / "bundles" / f"{sample}.yaml").read_text()
        (tmp_path / "bundle.yaml").write_text(re.sub("acme|globex", lambda name: slugs[name[0]], bundle))
        run_here("apply", tmp_path / "bundle.yaml")
        with tenant_scope(slug):
            samples.create(sample)
    return SimpleNamespace(**slugs)


@pytest.fixture
def client_id(start, tls):
    site = start(Upstream(tls))
    document = {
        "client_id": f"{site.url}/client.json",
        "client_name": "Story Host",
        "redirect_uris": ["http://127.0.0.1/cimd/callback"],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": "none",
    }
    site.answer = lambda request: (200, document)
    return document["client_id"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("mode", "era"), [("auto", "2026-07-28"), ("2026-07-28", "2026-07-28"), ("legacy", "2025-11-25")]
)
async def test_a_host_signs_in_a_colleague_approves_and_an_auditor_verifies(
    daphne, tenants, client_id, browser, tmp_path, mode, era
):
    acme, globex, test = tenants.acme, tenants.globex, asyncio.current_task()

    async def command(*arguments, **options):
        return await asyncio.to_thread(signalbox, *arguments, SIGNALBOX_URL=daphne.url, **options)

    async def signed_in(email):
        link = await asyncio.to_thread(run_here, "signin", email)
        return await browser.open(daphne.url + urlsplit(link.strip()).path)

    async def connect(tenant, email):
        page, consenting = await signed_in(email), []

        async def consent(url):
            await page.goto(url)
            await expect(page.locator("main")).to_contain_text("Story Host")
            await page.click("button[name=allow]")

        async def open_url(url):
            consenting.append(task := asyncio.create_task(consent(url)))
            # Otherwise the client would wait five minutes for a callback that is not coming.
            task.add_done_callback(lambda done: done.exception() and test.cancel(str(done.exception())))

        auth = BrowserAuth("Story Host", client_metadata_url=client_id, open_url=open_url)
        return Client(f"{daphne.url}/t/{tenant}/mcp", auth=auth, mode=mode)

    async with await connect(acme, f"ben@{acme}.example") as host:

        async def read(tool, **arguments):
            return (await host.call_tool(tool, arguments)).structured_content

        assert (await read("get_incident", id="inc-acme-1"))["service"] == "checkout"
        assert host.protocol_version == era
        before = await read("list_deployments", service="checkout")
        assert before["release"] == "1.43.0"
        assert "When checkout fails" in (await host.read_resource("runbook://checkout")).contents[0].text
        assert "inc-acme-1" in (await host.get_prompt("incident_review", {"id": "inc-acme-1"})).messages[0].content.text

        note = {"incident_id": "inc-acme-1", "text": "Errors began with 1.43.0.", "operation_key": str(uuid4())}
        first, second = [(await host.call_tool("add_note", note)).meta["signalbox/operation"] for _ in range(2)]
        assert (first["status"], first["replayed"]) == ("succeeded", False)
        assert second == first | {"replayed": True}
        assert [n["text"] for n in (await read("get_incident", id="inc-acme-1"))["notes"]] == [note["text"]]

        request = {"service": "checkout", "release": "1.42.0", "operation_key": str(uuid4())}
        assert "list_deployments" in (await host.call_tool("rollback", request)).content[0].text
        request["object_version"] = str(before["version"])
        asked = await host.call_tool("rollback", request)
        rollback = asked.meta["signalbox/operation"]
        assert (asked.is_error, rollback["status"]) == (True, "pending_approval")
        assert await read("list_deployments", service="checkout") == before

        page = await signed_in(f"cho@{acme}.example")
        await page.goto(rollback["approval_url"])
        await expect(page.locator("main")).to_contain_text("Roll checkout back to 1.42.0")
        await page.fill("[name=comment]", "Go ahead.")
        await page.click("button[name=decision][value=approve]")
        await expect(page.locator("#status")).to_contain_text("succeeded", timeout=20_000)

        done = await host.call_tool("operation_status", {"id": rollback["id"], "wait_seconds": 20})
        assert (done.is_error, done.structured_content["release"]) == (False, "1.42.0")
        assert (await host.call_tool("rollback", request)).meta["signalbox/operation"]["replayed"]
        after = await read("list_deployments", service="checkout")
        assert (after["release"], len(after["deployments"])) == ("1.42.0", len(before["deployments"]) + 1)

    async with await connect(globex, f"gus@{globex}.example") as outsider:
        assert (await outsider.call_tool("get_incident", {"id": "inc-acme-1"})).is_error
        assert (await outsider.call_tool("operation_status", {"id": rollback["id"]})).is_error
        theirs = (await outsider.call_tool("list_deployments", {"service": "checkout"})).structured_content
        assert theirs["release"] == "7.1.0"
        assert "Globex" in (await outsider.read_resource("runbook://checkout")).contents[0].text
        with pytest.raises(MCPError):
            await outsider.read_resource("runbook://nothing")
    token = (await asyncio.to_thread(run_here, "token", "--tenant", globex, "--user", f"gus@{globex}.example")).strip()
    assert Host(f"{daphne.url}/t/{acme}/mcp", token).post("tools/list").status_code == 401
    assert [error for error in browser.errors if error.startswith(daphne.url)] == []
    page = await signed_in(f"hal@{globex}.example")
    assert (await page.goto(rollback["approval_url"])).status == 404
    assert http.get(rollback["approval_url"]).status_code == 302
    assert rollback["id"] not in await asyncio.to_thread(run_here, "audit", "export", "--tenant", globex)

    log, key = tmp_path / "audit.jsonl", tmp_path / "key.pem"
    log.write_text(exported := (await command("audit", "export", "--tenant", acme)).stdout)
    key.write_text(await asyncio.to_thread(run_here, "audit", "key"))
    story = [event for event in map(json.loads, exported.splitlines()) if event.get("operation") == rollback["id"]]
    assert [(event["action"], event["actor"].partition("@")[0], event["outcome"]) for event in story[:5]] == [
        ("tool.called", "ben", "pending_approval"),
        ("approval.requested", "ben", ""),
        ("approval.decided", "cho", "approved"),
        ("operation.started", "ben", "running"),
        ("operation.finished", "ben", "succeeded"),
    ]
    assert story[0]["client"] == client_id
    offline = {"SIGNALBOX_HOME": tmp_path / "nothing-here", "DATABASE_URL": None}
    assert "Verified" in (await command("audit", "verify", log, "--key", key, **offline)).stdout
    assert not (tmp_path / "nothing-here").exists()
    log.write_text(exported.replace("Go ahead.", "No ahead."))
    failed = await command("audit", "verify", log, "--key", key, check=False, **offline)
    assert (failed.returncode, "was altered" in failed.stderr) == (1, True)

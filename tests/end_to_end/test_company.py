"""A company of 300, in Chromium and through the official MCP client, against a real daphne process."""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx2
import pytest
from django.utils import timezone
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.async_api import expect

from approvals.models import Addressee, Notification
from tests.support import company
from tests.support.browser import PHONE, go
from tests.support.upstream import Services, Upstream
from tests.support.world import World, eventually

pytestmark = [pytest.mark.anyio, pytest.mark.once]


@pytest.fixture(scope="module")
def initech():
    world = World(Services(), company.BUNDLE)
    world.chat = Upstream()
    world.put("webhook", {"name": "chat", "format": "slack", "url": world.chat.url, "groups": ["search"]})
    yield world
    world.upstream.stop()
    world.chat.stop()


@asynccontextmanager
async def host(world, daphne, name):
    """Yields a function that calls a tool, and returns the result."""
    token = await asyncio.to_thread(world.token, name)
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http,
        Client(streamable_http_client(f"{daphne.url}/t/{world.slug}/mcp", http_client=http)) as client,
    ):
        yield client.call_tool


async def seen(call, team, name, release, **more):
    """The arguments of a deployment, with the version that the host has just read."""
    version = (await call(f"{team}_status", {"name": name})).meta["signalbox/version"]
    return {"name": name, "release": release, "object_version": version, **more}


async def deploy(call, team, name, **more):
    result = await call(f"{team}_deploy", await seen(call, team, name, "v43", **more) | {"operation_key": str(uuid4())})
    return result.meta["signalbox/operation"]


def told(world, **conditions):
    with world.scope():
        rows = Notification.objects.filter(recipient__isnull=False, **conditions)
        return sorted({email.partition("@")[0] for email in rows.values_list("recipient__email", flat=True)})


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def test_the_owners_alone_are_told_and_two_of_them_decide_on_live_pages(initech, daphne, visit):
    config = b64encode(b"timeout: 30\nretries: 5\n").decode()
    async with host(initech, daphne, "payments10") as call:
        asked = await deploy(call, "payments", "ledger", config=config)
    assert await asyncio.to_thread(told, initech, approval=asked["id"]) == ["payments0", "payments1", "payments2"]
    async with visit(initech, "payments0", **PHONE) as (first, check), visit(initech, "payments1") as (second, _):
        for page in (first, second):
            await page.goto(asked["approval_url"])
        await expect(first.locator(".diff .added")).to_contain_text(['+ "v43"', "+ timeout: 30"])
        await expect(first.get_by_text("decoded from Base64")).to_be_visible()
        await expect(first.locator("#earlier-calls")).to_contain_text("payments_status")
        await check()
        await second.get_by_label("Comment").fill("Half typed")
        await first.get_by_role("button", name="Approve").dblclick()
        await expect(first.get_by_text("Your approval is recorded.").first).to_be_visible()
        await expect(second.locator("#status")).to_contain_text("1 of 2")
        await expect(second.get_by_label("Comment")).to_have_value("Half typed")
        await press(second, "Approve")
        await expect(first.locator("#status")).to_contain_text("succeeded")
        await expect(first.get_by_role("alert")).to_have_count(0)


async def test_forty_requests_are_one_card_and_one_message(initech, daphne, visit):
    async with host(initech, daphne, "search10") as call:
        arguments = [await seen(call, "search", f"shard-{number}", "v43") for number in range(40)]
        await asyncio.gather(*(call("search_deploy", given | {"operation_key": given["name"]}) for given in arguments))
    await asyncio.to_thread(eventually, lambda: initech.chat.received)
    assert b"requests to run search_deploy" in initech.chat.received[0].body
    async with visit(initech, "search0") as (page, check):
        await go(page, "Inbox")
        await expect(page.get_by_role("heading", name="asks 40 times to run search_deploy")).to_be_visible()
        await press(page, "Tick all 40")
        await page.get_by_label("Deploy v43 of shard-7", exact=True).uncheck()
        await check()
        await press(page, "Approve the ticked")
        await expect(page.get_by_text("You approved 39 requests.")).to_be_visible()
        await expect(page.locator(".request")).to_contain_text("shard-7")
    shards = lambda: [write for write in initech.upstream.writes if "shard" in write.path]  # noqa: E731
    await asyncio.to_thread(eventually, lambda: len(shards()) == 39 and b"succeeded" in initech.chat.received[-1].body)


async def test_an_approver_strikes_a_step_out_of_a_plan(initech, daphne, visit):
    async with host(initech, daphne, "catalog10") as call, visit(initech, "catalog1", **PHONE) as (page, check):
        releases = [("images", "v43"), ("prices", "v43"), ("images", "v44")]
        steps = [{"tool": "catalog_deploy", "arguments": await seen(call, "catalog", *one)} for one in releases]
        result = await call("submit_plan", {"operation_key": "k", "summary": "Roll out.", "steps": steps})
        plan = result.meta["signalbox/operation"]
        await page.goto(plan["approval_url"])
        await page.get_by_label("Strike out step 2").check()
        await check()
        await press(page, "Approve")
        await expect(page.locator("#status")).to_contain_text("succeeded")
        await check()
        done = await call("operation_status", {"id": plan["id"]})
    assert [step["status"] for step in done.structured_content["steps"]] == ["succeeded", "skipped", "succeeded"]


async def test_at_night_a_request_escalates_and_the_person_on_call_breaks_the_glass(initech, daphne, visit):
    async with host(initech, daphne, "payments3") as call:
        asked = await deploy(call, "payments", "refunds")

    def ten_minutes_pass():
        with initech.scope():
            Addressee.objects.filter(approval=asked["id"], due_at__isnull=False).update(due_at=timezone.now())

    async with visit(initech, "platform0") as (lead, _), visit(initech, "payments3", **PHONE) as (page, check):
        await go(lead, "Inbox")
        await asyncio.to_thread(ten_minutes_pass)
        await expect(lead.locator(".request")).to_contain_text("refunds")
        await page.goto(asked["approval_url"])
        await page.get_by_text("In an emergency").click()
        await page.get_by_label("Why can this not wait?").fill("Refunds are failing, and nobody answers.")
        await check()
        await press(page, "Break the glass")
        await expect(page.locator("#status")).to_contain_text("succeeded")
        await expect(lead.locator(".request")).to_contain_text("Broken glass to review")
    assert "data24" in await asyncio.to_thread(told, initech, type="break_glass.used")
    async with visit(initech, "data24") as (page, check):
        await go(page, "Inbox")
        await check()
        await page.get_by_text("Broken glass to review").click()
        await check()
        await press(page, "Mark as reviewed")
        await go(page, "Signalbox")
        await go(page, "Inbox")
        await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()


async def test_an_admin_sees_the_replay_and_a_second_admin_reviews(initech, daphne, visit):
    async with host(initech, daphne, "mobile10") as call:
        await deploy(call, "mobile", "app")
    async with visit(initech, "platform24") as (author, check), visit(initech, "security24") as (reviewer, check_too):
        await go(reviewer, "Inbox")
        await go(author, "Policies")
        await author.get_by_role("link", name="Add policy").click()
        await author.get_by_label("Name:").fill("mobile")
        await author.locator('[data-picker="connections"]').get_by_label("mobile").check()
        await press(author, "Add rule")
        await author.get_by_label("Then").select_option("allow")
        await expect(author.locator("#impact")).to_contain_text("would now run at once: mobile_deploy")
        await expect(author.locator("#impact")).to_contain_text("It would void 1 waiting request.")
        await check()
        await press(author, "Save")
        await expect(author.get_by_text("Nothing is saved yet.")).to_be_visible()
        await reviewer.get_by_text("created policy mobile").click()
        await expect(reviewer.locator(".diff")).to_contain_text("then: allow")
        await expect(reviewer.locator("#replay")).to_contain_text("would now run at once")
        await check_too()
        await press(reviewer, "Approve")
        await expect(author.get_by_text("The change is saved.")).to_be_visible()
    async with host(initech, daphne, "mobile10") as call:
        assert (await deploy(call, "mobile", "app"))["status"] == "succeeded"

"""In the console, from an SDK-built OAuth server's URL to a host's call, with one consent."""

import asyncio
from urllib.parse import urlsplit

import pytest
from mcp import Client
from mcp.client.oauth import BearerAuth
from playwright.async_api import expect

from tests.support.oauth_server import tickets_server
from tests.support.processes import Server, run_here


@pytest.mark.anyio
async def test_an_admin_connects_it_from_its_url_and_one_consent(acme, start, browser):
    tickets = await asyncio.to_thread(lambda: start(tickets_server()))
    await asyncio.to_thread(acme.edit, "member", acme.email("ana"), groups=["sre"])
    link, token = await asyncio.to_thread(lambda: (run_here("signin", acme.email("ana")), acme.token("ana")))
    with Server(own_origin=True) as server:
        page = await browser.open(server.ready().url + urlsplit(link.strip()).path)
        await page.goto(f"{server.url}/admin/connectors/connection/add/")
        await page.fill("[name=name]", "tickets")
        await page.select_option("[name=type]", "mcp")
        await page.fill("[name=url]", f"{tickets.url}/mcp")
        await page.keyboard.press("Enter")
        await page.get_by_role("button", name="Sign in with OAuth: tickets").click()
        await page.get_by_role("button", name="Connect").click()
        await page.get_by_role("link", name="Allow").click()
        await page.get_by_role("link", name="import its tools").click()
        await page.get_by_role("button", name="Preview").click()
        await page.select_option("[name=publish_to]", "oncall")
        await page.get_by_role("button", name="Import").click()
        await expect(page.locator("body")).to_contain_text("published to oncall")

        async with Client(f"{server.url}/t/{acme.slug}/mcp", auth=BearerAuth(token)) as host:
            assert (await host.call_tool("my_scopes", {})).content[0].text == "tickets"
    assert (len(tickets.provider.consents), "Traceback" in server.output) == (1, False)

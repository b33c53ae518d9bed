import asyncio
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from access.people.links import signin_link
from tests.support.browser import serious_findings
from tests.support.processes import Server

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def daphne():
    with Server(own_origin=True) as server:
        yield server.ready()
    assert "Traceback" not in server.output


@pytest.fixture
def visit(daphne, browser):
    """A person's browser. Each page that `check` is given must pass axe in both themes, and fit the window."""

    @asynccontextmanager
    async def visit(world, name, **options):
        link = await asyncio.to_thread(lambda: signin_link(world.user(name), by="tests"))
        page, findings = await browser.open(daphne.url + link[link.index("/accounts") :], **options), []

        async def check():
            for scheme in ("dark", "light"):
                await page.emulate_media(color_scheme=scheme)
                findings.extend(await serious_findings(page))
            if not await page.evaluate("document.documentElement.scrollWidth <= innerWidth"):
                findings.append(f"{page.url} is wider than the window")

        yield page, check
        assert not findings, "\n".join(findings)
        assert [error for error in browser.errors if error.startswith(daphne.url)] == []

    return visit

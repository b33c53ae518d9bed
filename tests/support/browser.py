"""Chromium, as found on this machine."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright

_NODE = Path(__file__).parents[1] / "node/node_modules"
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def require(program, *other_names):
    """The program's path. Without it a test is skipped, except in CI, where that would hide a gap."""
    path = next(filter(None, map(shutil.which, (program, *other_names))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


class Browser:
    def __init__(self, chromium):
        self._chromium = chromium
        self.errors = []

    async def open(self, url, **options):
        """A page in a profile of its own."""
        page = await (await self._chromium.new_context(**options)).new_page()
        page.on(
            "console", lambda message: message.type == "error" and self.errors.append(f"{page.url}: {message.text}")
        )
        page.on("pageerror", lambda error: self.errors.append(f"{page.url}: {error}"))
        await page.goto(url)
        return page


async def serious_findings(page):
    """What axe finds on the page. It is evaluated from outside, so the page's own CSP stays in force."""
    await page.wait_for_load_state()
    require(str(_NODE / "node/bin/node"))
    await page.evaluate((_NODE / "axe-core/axe.min.js").read_text())
    # To preload, axe would copy imported style sheets into inline ones, which the CSP refuses.
    violations = (await page.evaluate("axe.run({preload: false, resultTypes: ['violations']})"))["violations"]
    serious = (violation for violation in violations if violation["impact"] in ("serious", "critical"))
    return [
        f"{page.url}: {v['id']}: {node['html'][:150]} {node['failureSummary']}"
        for v in serious
        for node in v["nodes"][:2]
    ]


@asynccontextmanager
async def chromium():
    path = require("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        running = await playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield Browser(running)
        finally:
            await running.close()


async def go(page, link):
    await page.get_by_role("link", name=link, exact=True).first.click()
    await page.wait_for_load_state()

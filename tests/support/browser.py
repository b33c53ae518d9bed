"""Chromium, as found on this machine."""

import os
import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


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


@asynccontextmanager
async def chromium():
    path = require("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        running = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        try:
            yield Browser(running)
        finally:
            await running.close()

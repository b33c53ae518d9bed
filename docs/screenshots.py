"""Makes the README's pictures from the demo, after a day of fictional traffic through the real pipeline."""

import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from pathlib import Path
from unittest import mock

import django
from django.core.management import call_command
from playwright.sync_api import sync_playwright

from platform_core import home
from platform_core.demo import use_own_folder

IMAGES = Path(__file__).with_name("images")
BUNDLE = """
format: 1
tenant: {slug: acme, private_networks: [127.0.0.0/8]}
connections: [{name: status-page, url: "http://127.0.0.1:PORT"}]
tools: [{name: get_status, kind: read, connection: status-page, http: {method: GET, path: /status}}]
toolsets: [{name: status, groups: [everyone], tools: [get_status]}]
"""
chance = random.Random(1)


class StatusPage(BaseHTTPRequestHandler):
    status = 200

    def do_GET(self) -> None:
        time.sleep(chance.uniform(0.005, 0.03) + 0.06 * (self.status != 200))
        self.send_response(self.status)
        self.end_headers()

    def log_message(self, *arguments: object) -> None:
        """Quiet."""


def make_a_day_of_traffic() -> None:
    from catalog.editing import bundles
    from catalog.editing.kinds.base import OPERATOR
    from foundation.concurrency.loops import wind_down
    from foundation.concurrency.threads import wait_for
    from foundation.scope import tenant_scope
    from gateway.calls import pipeline
    from gateway.calls.call import Call
    from gateway.jobs import statistics
    from platform_core.demo.history import set_up
    from tenants.actors import Principal, actors

    service = ThreadingHTTPServer(("127.0.0.1", 0), StatusPage)
    threading.Thread(target=service.serve_forever, daemon=True).start()
    call_command("migrate", verbosity=0)
    set_up()
    bundles.apply(BUNDLE.replace("PORT", str(service.server_port)), by=OPERATOR)
    with tenant_scope("acme"):
        ben = Principal(actors(user__email="ben@acme.example")[0], "signalbox-demo", "Demo set-up")
        for hours_ago in range(23, -1, -1):
            with mock.patch("django.utils.timezone.now", return_value=datetime.now(UTC) - timedelta(hours=hours_ago)):
                for _ in range(round(18 + 12 * math.sin(hours_ago / 3.5) + chance.uniform(0, 6))):
                    StatusPage.status = 503 if hours_ago and chance.random() < 0.01 + 0.4 * (hours_ago == 6) else 200
                    wait_for(pipeline.call_tool(Call(ben, "get_status")))
        statistics.count_some()
    wait_for(wind_down())


def photograph(links: dict[str, str]) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        admin = browser.new_page(viewport={"width": 1280, "height": 860})
        admin.goto(links["admin"])
        admin.wait_for_selector(".charts")
        admin.screenshot(path=IMAGES / "dashboard.png")
        approver = browser.new_page(viewport={"width": 820, "height": 860})
        approver.goto(links["approver"])
        approver.click("text=Roll catalog back")
        approver.screenshot(path=IMAGES / "approval.png", full_page=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SIGNALBOX_HOME"] = folder
        variables = dict(os.environ)
        use_own_folder()
        home.create()
        django.setup()
        make_a_day_of_traffic()
        command = [str(Path(sys.executable).with_name("signalbox")), "demo", "--port", "0"]
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as demo:
            try:
                assert demo.stdout is not None
                said = "".join(takewhile(lambda line: "MCP endpoint" not in line, demo.stdout))
                photograph(dict(re.findall(r"(\w+) +\S+@\S+ +(http\S+)", said)))
            finally:
                demo.terminate()


if __name__ == "__main__":
    main()

import re
import sys

import pytest

from tests.support.host import http
from tests.support.processes import ROOT, SIGNALBOX, Process, alone, free_port, signalbox

pytestmark = pytest.mark.once


@pytest.fixture
def demo(tmp_path):
    port = free_port()
    variables = alone(tmp_path, DATABASE_URL="postgres://127.0.0.1:1/not-for-the-demo")
    with Process([SIGNALBOX, "demo", "--port", port], **variables) as process:
        process.says("SIGNALBOX_HOME=").answers(f"http://127.0.0.1:{port}/readyz")
        yield process
    assert "Traceback" not in process.output


@pytest.fixture
def story(demo, tmp_path):
    endpoint = re.search(r"MCP endpoint: (\S+)", demo.output)[1]
    token = signalbox("token", "--tenant", "acme", "--user", "ben@acme.example", **alone(tmp_path / "demo")).stdout
    with Process([sys.executable, ROOT / "examples/story.py", endpoint], SIGNALBOX_TOKEN=token.strip()) as process:
        yield process.says("decide at")


@pytest.mark.anyio
async def test_the_demo_has_real_history_and_the_example_script_plays_the_story(demo, story, browser):
    links = dict(re.findall(r"^  (\S+) +\S+@\S+ +(http\S+)$", demo.output, re.MULTILINE))
    assert {"admin", "approver", "auditor"} <= links.keys()
    assert "claude mcp add --transport http acme http://localhost:" in demo.output

    approver = await browser.open(links["approver"])
    await approver.click("text=Roll checkout back to 1.42.0")
    await approver.click("button[value=approve]")
    story.says("succeeded")
    assert story.output.count("the incident has 1.") == 2

    await approver.goto(approver.url.split("/t/")[0] + "/admin/inbox/")
    await approver.click("text=Plan of 2 steps")
    assert await approver.locator(".diff span").all_inner_texts() == ['- "5.2.0"', '+ "5.1.0"']

    auditor = await browser.open(links["auditor"])
    history = await auditor.inner_text("main")
    assert all(words in history for words in ("Roll search back to 2.7.3", "denied", "Add a note to inc-acme-2"))
    assert http.get(links["auditor"]).status_code == 410
    assert browser.errors == []

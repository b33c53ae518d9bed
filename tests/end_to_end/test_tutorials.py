"""The commands in the manual's two walk-throughs, run as they are printed."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support import template
from tests.support.browser import require
from tests.support.processes import ROOT, Process, alone, free_port, signalbox
from tests.support.world import eventually, hidden_fields

pytestmark = pytest.mark.once
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    started = []

    def run(script, **variables):
        # In a process group of its own, so that its background jobs can be stopped if it fails.
        command = [sys.executable, "-c", "import os, sys; os.setsid(); os.execvp('bash', sys.argv[1:])", "bash"]
        variables |= {"PATH": PATH, "no_proxy": "127.0.0.1"}
        started.append(Process([*command, "-e", "-c", script], cwd=tmp_path, **variables))
        return started[-1]

    yield run
    for one in started:
        with suppress(ProcessLookupError):
            os.killpg(one.process.pid, signal.SIGKILL)


def test_the_tutorial_leads_from_an_empty_tenant_to_an_approved_write(shell, tmp_path):
    require("curl")
    ports = {"8000": free_port(), "9000": free_port()}
    page = re.sub("|".join(ports), lambda port: str(ports[port[0]]), (ROOT / "docs/tutorial.md").read_text())
    before, after = ("".join(blocks(part, "sh")) for part in page.split("## 7."))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    template.copy_to(tmp_path / ".signalbox/tutorial")
    running = shell(f"{before}echo WAITING; until [ -e approved ]; do sleep 0.1; done\n{after}", **alone(None))

    link = running.says("WAITING").output.split()[-2]
    browser = httpx2.Client(trust_env=False, follow_redirects=True, timeout=60)
    overview = browser.get(link)
    url = overview.url.join(re.search(r'href="([^"]+)"><bdi>Turn new-checkout on<', overview.text)[1])
    browser.post(url, data=hidden_fields(browser.get(url)) | {"decision": "approve"})
    eventually(lambda: "succeeded" in browser.get(url).text)
    (tmp_path / "approved").touch()

    assert running.process.wait(90) == 0, running.output
    assert [said for said in blocks(page, "text") if said.strip() not in running.output] == []
    assert re.search(r'"enabled": ?true, ?"version": ?2', running.output)
    assert "Verified" in running.output


def test_the_python_tools_page_builds_an_app_that_loads(shell, tmp_path):
    page = (ROOT / "docs/python-tools.md").read_text()
    (create, install), (models, tools) = blocks(page, "sh"), blocks(page, "python")
    (tmp_path / "bundle.yaml").write_text(blocks(page, "yaml")[0])
    files = f"cat > shop/models.py <<'END'\n{models}END\ncat > shop/tools.py <<'END'\n{tools}END\n"
    home = template.copy_to(tmp_path / "home")
    running = shell(
        create + files + install.replace('"$PWD"', f'"$PWD:{ROOT}"') + "signalbox apply bundle.yaml", **alone(home)
    )
    assert running.process.wait(120) == 0, running.output
    assert "created tool refund" in running.output
    use = (
        "from connectors.api import tenant_scope; from shop.tools import *\n"
        "with tenant_scope('acme'): key = Order.objects.create().pk; refund(key, 1); print(get_order(key))"
    )
    said = signalbox("shell", "-c", use, **alone(home, SIGNALBOX_APPS="shop", PYTHONPATH=f"{tmp_path}:{ROOT}")).stdout
    assert "'refunded': True, 'version': 2" in said

"""Behind pgbouncer in transaction mode, where each transaction may get another session, with no setting for it."""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import psycopg
import pytest

from benchmarks import rig
from tests.real.conftest import program
from tests.support.host import operation
from tests.support.installation import Running
from tests.support.processes import alone, free_port, signalbox
from tests.support.world import eventually, hidden_fields

# There are fewer sessions than clients, and they are handed out in turn.
SETTINGS = """
[databases]
postgres = host=127.0.0.1 port={database} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
min_pool_size = 4
server_round_robin = 1
"""


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def pooled_url(stack):
    postgres, port = stack.enter_context(rig.Postgres()), free_port()
    postgres.execute("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'")
    file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "pgbouncer.ini")
    file.write_text(SETTINGS.format(database=postgres.port, port=port))
    file.chmod(0o644)
    file.parent.chmod(0o755)
    # It will not run as root.
    user, url = "nobody" if os.geteuid() == 0 else None, f"postgres://postgres@127.0.0.1:{port}/postgres"
    process = stack.enter_context(subprocess.Popen([program("pgbouncer"), "--quiet", file], user=user, cwd="/"))
    stack.callback(process.kill)

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url) as opened:
            return opened.execute("SELECT 1").fetchone()

    eventually(answers)
    return url


def approve(running, url):
    link = signalbox("signin", "cho@acme.example", **running.variables).stdout.strip()
    with httpx2.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
        browser.get(link)
        browser.post(url, data=hidden_fields(browser.get(url)) | {"decision": "approve"}).raise_for_status()


def test_migrating_calling_editing_approving_and_verifying_all_work(stack, pooled_url, tmp_path):
    signalbox("migrate", **alone(tmp_path, DATABASE_URL=pooled_url))
    running = Running(stack, tmp_path, DATABASE_URL=pooled_url)
    running.require_working()
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(running.read) for _ in range(100)]
        answers = [*(running.write() for _ in range(15)), *(read.result() for read in reads)]
    assert [answer.text for answer in answers if answer.json().get("result", {}).get("isError", True)] == []
    running.require_each_write_recorded()

    steps = [{"tool": "rollback", "arguments": {"name": "checkout", "release": "v41"}}]
    asked = operation(running.host.call("submit_plan", summary="Roll back.", steps=steps, operation_key="plan"))
    approve(running, asked["approval_url"])
    eventually(lambda: operation(running.host.status(asked["id"], wait=5))["status"] == "succeeded")

    for name, *command in (("key.pem", "key"), ("audit.jsonl", "export", "--tenant", "acme")):
        (tmp_path / name).write_text(signalbox("audit", *command, **running.variables).stdout)
    signalbox("audit", "verify", tmp_path / "audit.jsonl", "--key", tmp_path / "key.pem", **running.variables)
    for moment in re.findall(r'"at": ?"([^"]+)"', (tmp_path / "audit.jsonl").read_text()):
        assert abs(datetime.fromisoformat(moment) - datetime.now(UTC)) < timedelta(hours=1)
    assert not re.search('"level": ?"(warning|error)"', running.server.output), running.server.output

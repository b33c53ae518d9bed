"""A database that the released code filled opens whole."""

import io
import json
import os
import secrets
import subprocess
import sys
import tarfile
from urllib.parse import urlsplit

import httpx2
import pytest
from django.db import connection

from tests.support.browser import require
from tests.support.host import Host, operation
from tests.support.processes import ROOT, Process, alone, free_port, signalbox
from tests.support.world import BUNDLE, eventually, hidden_fields

pytestmark = pytest.mark.recovery

RELEASED = "f24d4cf"
KEY, STATE = "k3y-in-the-url", {"owner": "team-cobalt", "ticket_pin": "old-pin-5150"}
DONE = {"name": "checkout", "release": "v41", "operation_key": "done"}


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run([require("git"), "archive", RELEASED], cwd=ROOT, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs a clone with its history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture
def site(tmp_path):
    """The variables of an installation of its own, on the kind of database that this run uses."""
    if connection.vendor == "sqlite":
        yield alone(tmp_path / "home")
        return
    name = f"signalbox_upgrade_{secrets.token_hex(4)}"
    with connection._nodb_cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
        yield alone(
            tmp_path / "home", DATABASE_URL=urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{name}").geturl()
        )
        cursor.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Installation:
    """One version of the code on the site's data, driven only from outside."""

    def __init__(self, code, site, port):
        self.variables, self.port, self.url = site | {"PYTHONPATH": code}, port, f"http://127.0.0.1:{port}"

    def __call__(self, *arguments, **options):
        return signalbox(*arguments, **self.variables, **options)

    def serve(self):
        command = [
            sys.executable,
            "-P",
            "-c",
            "from platform_core.cli import main; main()",
            "serve",
            "--port",
            self.port,
        ]
        return Process(command, **self.variables).answers(f"{self.url}/readyz")

    def browser(self, name):
        client = httpx2.Client(trust_env=False, follow_redirects=True, timeout=60)
        client.get(self("signin", f"{name}@acme.example").stdout.strip())
        return client

    def approve(self, name, asked):
        client = self.browser(name)
        page = client.get(asked["approval_url"])
        assert client.post(asked["approval_url"], data=hidden_fields(page) | {"decision": "approve"}).status_code == 200
        return page.text


def test_what_the_released_code_stored_is_whole_after_an_upgrade(released, site, deploys, tmp_path):
    port = free_port()
    old, new = Installation(released, site, port), Installation(ROOT, site, port)
    bundle = BUNDLE.replace("SLUG", "acme").replace("UPSTREAM", deploys.url).replace("from: request, ", "")
    search = f'connections:\n  - {{name: search, type: mcp, url: "{deploys.url}/mcp?api_key={KEY}"}}\n'
    (tmp_path / "acme.yaml").write_text(bundle.replace("quorum: 1", "quorum: 2").replace("connections:\n", search))
    deploys.on_read = lambda request: (200, {"version": deploys.version, **STATE})

    def save(name, said):
        (tmp_path / name).write_text(said.stdout)
        return tmp_path / name

    old("migrate")
    old("apply", tmp_path / "acme.yaml")
    host = Host(f"{old.url}/t/acme/mcp", old("token", "--tenant", "acme", "--user", "ben@acme.example").stdout.strip())
    with old.serve():
        done = operation(host.call("rollback", **DONE))
        for name in ("cho", "eve"):
            old.approve(name, done)
        assert operation(host.status(done["id"], wait=30))["status"] == "succeeded"
        deploys.on_write = lambda request: None
        lost = operation(host.call("rollback", name="sandbox", release="v1", operation_key="lost"))
        deploys.on_write = None
        waiting = operation(host.call("rollback", name="checkout", release="v40", operation_key="waiting"))
        old.approve("cho", waiting)
    key = save("key.pem", old("audit", "key"))
    old_receipt = save("old-receipt.json", old("audit", "receipt", "--tenant", "acme", done["id"]))
    old_export = save("old.jsonl", old("audit", "export", "--tenant", "acme"))
    old_checkpoint = save("checkpoint.json", old("audit", "checkpoint", "--tenant", "acme"))
    assert KEY in old("export", "--tenant", "acme").stdout

    assert "signalbox migrate" in new("audit", "key", check=False).stderr
    new("migrate")
    assert new("audit", "key").stdout == key.read_text()
    assert "No changes" in new("apply", tmp_path / "acme.yaml").stderr
    with new.serve():
        assert operation(host.call("rollback", **DONE)) == done | {"status": "succeeded", "replayed": True}
        assert operation(host.call("rollback", name="sandbox", release="v1", operation_key="new"))["id"] == lost["id"]
        page = new.approve("eve", waiting)
        assert [value in page for value in STATE.values()] == [True, False]
        assert operation(host.status(waiting["id"], wait=30))["status"] == "succeeded"
        assert [write.json["release"] for write in deploys.writes] == ["v41", "v1", "v40"]
        token = new("token", "--tenant", "acme", "--user", "ana@acme.example", "--api").stdout.strip()
        api = httpx2.Client(
            base_url=f"{new.url}/api/v1/t/acme/", headers={"Authorization": f"Bearer {token}"}, trust_env=False
        )
        api.post("connections/search/test/")
        eventually(lambda: deploys.received[-1].path == f"/mcp?api_key={KEY}")
        assert KEY not in new("export", "--tenant", "acme").stdout + api.get("history/?kind=connection&key=search").text

    export = save("new.jsonl", new("audit", "export", "--tenant", "acme"))
    assert export.read_text().startswith("".join(old_export.read_text().splitlines(keepends=True)[:-1]))
    new("audit", "verify", old_export, "--key", key)
    new("audit", "verify", export, "--key", key, "--holding", old_checkpoint, "--holding", old_receipt)
    for asked in (waiting, lost, done):
        receipt = save("receipt.json", new("audit", "receipt", "--tenant", "acme", asked["id"]))
        new("audit", "verify-receipt", receipt, "--key", key)
    assert json.loads(receipt.read_text())["events"] == json.loads(old_receipt.read_text())["events"]

    new("audit", "purge", "--tenant", "acme", "--older-than", "0s")
    purged = new("audit", "export", "--tenant", "acme").stdout
    assert [words in purged for words in (KEY, *STATE.values())] == [False] * 3

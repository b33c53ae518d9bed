"""The steps in docs/deployment.md, on installations of their own: backup, restore, and from SQLite to PostgreSQL."""

import shutil
import subprocess

import pytest

from benchmarks import rig
from tests.support import template
from tests.support.browser import require
from tests.support.host import Host, http, operation
from tests.support.processes import Server, alone, signalbox
from tests.support.world import BUNDLE, eventually

pytestmark = [pytest.mark.recovery, pytest.mark.once]

NOTE = {"name": "sandbox", "release": "v1", "operation_key": "done"}


@pytest.fixture
def postgres():
    require(rig.postgres_program("initdb") or "initdb")
    with rig.Postgres() as running:
        yield running


class Installation:
    def __init__(self, home, **variables):
        self.home, self.variables = home, alone(home, **variables)

    def run(self, *arguments, **options):
        return signalbox(*arguments, **self.variables | options)

    def token(self):
        return self.run("token", "--tenant", "acme", "--user", "ben@acme.example").stdout.strip()

    def serve(self):
        return Server("--server", "uvicorn", **self.variables)

    def checkpoint(self):
        (self.home / "checkpoint.json").write_text(self.run("audit", "checkpoint", "--tenant", "acme").stdout)
        (self.home / "key.pem").write_text(self.run("audit", "key").stdout)

    def continues(self, earlier):
        (file := self.home / "audit.jsonl").write_text(self.run("audit", "export", "--tenant", "acme").stdout)
        return self.run("audit", "verify", file, "--key", earlier / "key.pem", "--holding", earlier / "checkpoint.json")


def host_at(server, token):
    return Host(f"{server.ready().url}/t/acme/mcp", token)


@pytest.fixture
def used(tmp_path, deploys):
    """On SQLite, with one write done and one that waits."""
    first = Installation(template.copy_to(tmp_path / "first"))
    (tmp_path / "acme.yaml").write_text(BUNDLE.replace("SLUG", "acme").replace("UPSTREAM", deploys.url))
    first.run("apply", tmp_path / "acme.yaml")
    first.bearer = first.token()
    with first.serve() as server:
        host = host_at(server, first.bearer)
        host.call("rollback", **NOTE)
        first.waiting = operation(host.call("rollback", name="caf\u00e9", release="v1", operation_key="waits"))["id"]
        first.checkpoint()
        first.run("backup", tmp_path / "backup.sqlite3")
    return first


def require_restored(restored, used, deploys):
    restored.run("restored")
    with restored.serve() as server:
        assert host_at(server, used.bearer).post("tools/list").status_code == 401
        host = host_at(server, restored.token())
        assert operation(host.status(used.waiting))["status"] == "unknown"
        assert (operation(host.call("rollback", **NOTE))["replayed"], len(deploys.writes)) == (True, 1)
        assert not host.call("get_service", name="a")["isError"]
    assert deploys.received[-1].headers["Authorization"] == "Bearer upstream-secret-123"
    assert "Verified" in restored.continues(used.home).stdout


def test_a_sqlite_backup_restores_and_what_was_open_never_runs(used, deploys, tmp_path):
    assert "File exists" in used.run("backup", tmp_path / "backup.sqlite3", check=False).stderr
    (home := tmp_path / "second").mkdir()
    shutil.copy(tmp_path / "backup.sqlite3", home / "signalbox.sqlite3")
    shutil.copy(used.home / "keys", home)
    require_restored(Installation(home), used, deploys)


def test_it_moves_to_postgresql_whole_outlives_a_crash_and_restores_from_a_dump(used, deploys, postgres, tmp_path):
    keys, source = (used.home / "keys").read_text().strip(), used.home / "signalbox.sqlite3"
    moved = Installation(tmp_path / "moved", DATABASE_URL=postgres.url, SIGNALBOX_KEYS=keys)
    bundle = used.run("export", "--tenant", "acme").stdout
    moved.run("migrate")
    moved.run("adopt", source)
    assert moved.run("export", "--tenant", "acme").stdout == bundle
    assert "in use already" in moved.run("adopt", source, check=False).stderr

    with moved.serve() as server:
        host, read = host_at(server, used.bearer), {"name": "get_service", "arguments": {"name": "a"}}
        assert operation(host.status(used.waiting))["status"] == "pending_approval"
        postgres.crash()
        refused = host.post("tools/call", read)
        assert (refused.status_code, refused.headers["retry-after"], "error" in refused.json()) == (503, "2", True)
        paths = ("readyz", "healthz", "api/v1/t/acme/tools/", "admin/")
        headers = {"Authorization": "Bearer x", "Cookie": f"sessionid={'a' * 32}"}
        assert [http.get(f"{server.url}/{path}", headers=headers).status_code for path in paths] == [503, 200, 503, 503]
        postgres.start()
        eventually(lambda: host.post("tools/call", read).status_code == 200)
    assert "Verified" in moved.continues(used.home).stdout

    dump, target = tmp_path / "signalbox.dump", postgres.url.removesuffix("postgres") + "restored"
    subprocess.run([rig.postgres_program("pg_dump"), "--format=custom", "--file", dump, postgres.url], check=True)
    postgres.execute("CREATE DATABASE restored")
    subprocess.run(
        [rig.postgres_program("pg_restore"), "--exit-on-error", "--no-owner", "--dbname", target, dump], check=True
    )
    require_restored(Installation(moved.home, DATABASE_URL=target, SIGNALBOX_KEYS=keys), used, deploys)

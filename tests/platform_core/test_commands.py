import sqlite3
import stat
from contextlib import closing

import pytest

from tests.support.host import Host, http
from tests.support.processes import Server, alone, signalbox


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installation") / "home"
    assert signalbox("migrate", **alone(folder)).stdout == ""
    return folder


def test_with_no_settings_there_is_sqlite_in_wal_mode_and_private_keys(home):
    assert [stat.S_IMODE((home / name).stat().st_mode) for name in (".", "keys", "signalbox.sqlite3")] == [
        0o700,
        0o600,
        0o600,
    ]
    with closing(sqlite3.connect(home / "signalbox.sqlite3")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_the_migrations_match_the_models(home):
    assert (
        "No changes"
        in signalbox("makemigrations", "--check", "--dry-run", **alone(home, SIGNALBOX_APPS="incidents")).stdout
    )


@pytest.mark.parametrize("options", [[], ["--workers", 2], ["--server", "uvicorn", "--workers", 2]], ids=str)
def test_from_a_bundle_to_a_call_with_commands_alone(home, acme, tmp_path, options):
    (tmp_path / "acme.yaml").write_text(acme.bundle)
    assert "created tool rollback" in signalbox("apply", tmp_path / "acme.yaml", **alone(home)).stdout
    assert "rollback" in signalbox("export", "--tenant", acme.slug, **alone(home)).stdout
    token = signalbox("token", "--tenant", acme.slug, "--user", acme.email("ben"), "--toolset", "oncall", **alone(home))
    with Server(*options, **alone(home)) as server:
        host = Host(f"{server.ready().url}/t/{acme.slug}/mcp/oncall", token.stdout.strip())
        assert host.call("get_service", name="a")["structuredContent"]["version"] == 7
        link = signalbox("signin", acme.email("ana"), **alone(home)).stdout.strip()
        assert link.startswith(server.url)
        assert http.get(f"{server.url}/static/console/theme.css").status_code == 200
        assert "DEBUG" not in http.get(f"{server.url}/nothing").text
    assert (server.process.returncode, "Traceback" in server.output) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        (["apply", "missing.yaml"], {}, "missing.yaml: No such file"),
        (["export", "--tenant", "nobody"], {}, "no tenant 'nobody'"),
        (["signin", "nobody@example.com"], {}, "no user"),
        (["audit", "verify", __file__, "--key", __file__], {}, "not an Ed25519 public key"),
        (["serve"], {"SIGNALBOX_HOME": "/nonexistent/home"}, "Run `signalbox migrate`"),
        (["serve"], {"SIGNALBOX_URL": "http://gw.example"}, "must use https"),
        (["serve"], {"SIGNALBOX_KEYS": "other-key" * 7}, "other keys"),
        (["serve"], {"SIGNALBOX_APPS": "no_such_app"}, "SIGNALBOX_APPS"),
    ],
)
def test_a_failure_names_its_fix_on_stderr(home, arguments, variables, words):
    result = signalbox(*arguments, check=False, **alone(home) | variables)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr

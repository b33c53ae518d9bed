"""A database that answers but takes no writes: /readyz and every door say so, and all recover by themselves."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pytest
from django.conf import settings
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db import OperationalError, connection
from psycopg_pool import PoolTimeout

from benchmarks import rig
from benchmarks.disks import Disk
from foundation.concurrency.threads import in_database, wait_for
from platform_core import readiness
from tests.support import template
from tests.support.browser import require
from tests.support.host import http
from tests.support.installation import Running
from tests.support.processes import alone, signalbox
from tests.support.world import eventually


@pytest.fixture(scope="module")
def on_postgres(tmp_path_factory):
    require(rig.postgres_program("initdb") or "initdb")
    with ExitStack() as stack:
        postgres = stack.enter_context(rig.Postgres(stack.enter_context(Disk())))
        home = tmp_path_factory.mktemp("home")
        signalbox("migrate", **alone(home, DATABASE_URL=postgres.url))
        yield postgres, Running(stack, home, "--no-worker", DATABASE_URL=postgres.url)


@pytest.mark.recovery
@pytest.mark.once
class TestWholeInstallation:
    @pytest.mark.parametrize("may_mount", [True, False], ids=["no space", "no growth"])
    def test_a_full_disk_under_sqlite(self, may_mount):
        with ExitStack() as stack:
            disk = stack.enter_context(Disk(may_mount=may_mount))
            running = Running(stack, template.copy_to(disk.folder / "home"), "--no-worker")
            with running.outage():
                disk.fill(running.server.process.pid)
                running.require_refusing()
                disk.make_room(running.server.process.pid)

    def test_a_full_disk_under_postgresql(self, on_postgres):
        postgres, running = on_postgres
        with running.outage():
            postgres.fill_disk()
            running.require_refusing()
            postgres.make_room()

    def test_a_database_that_turns_read_only(self, on_postgres):
        postgres, running = on_postgres
        with running.outage(), psycopg.connect(postgres.url, autocommit=True) as operator:
            operator.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            operator.execute("SELECT pg_reload_conf()")
            running.require_refusing()
            operator.execute("ALTER SYSTEM RESET default_transaction_read_only")
            operator.execute("SELECT pg_reload_conf()")

    def test_a_standby_until_it_is_promoted(self, on_postgres):
        postgres, running = on_postgres
        with running.outage():
            postgres.crash()
            (postgres.data / "standby.signal").touch()
            postgres.start()
            running.require_refusing()
            postgres.execute("SELECT pg_promote()")


def ready():
    return http.get(f"{settings.SIGNALBOX_URL}/readyz").status_code


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no pool")
def test_a_process_whose_pool_is_exhausted_is_not_ready(monkeypatch):
    assert ready() == 200
    connection.close()
    with ExitStack() as stack:
        with suppress(PoolTimeout):
            for _ in range(connection.pool.max_size):
                stack.enter_context(connection.pool.connection())
        monkeypatch.setattr(connection.pool, "timeout", 0.2)
        eventually(lambda: ready() == 503)
    eventually(lambda: ready() == 200)


def test_all_who_ask_while_a_trial_write_is_fresh_share_it(monkeypatch):
    trials = []
    monkeypatch.setattr(readiness, "_trial", readiness._TrialWrite())
    monkeypatch.setattr(readiness, "_FRESH_SECONDS", 600)
    monkeypatch.setattr(readiness, "_require_room", lambda: trials.append(1))
    with ThreadPoolExecutor(8) as pool:
        assert {answer.result() for answer in [pool.submit(ready) for _ in range(40)]} == {200}
    assert len(trials) == 1


def test_a_session_that_cannot_be_saved_is_an_outage_and_no_bad_request(acme, monkeypatch, settings):
    def fail(*args, **kwargs):
        raise OperationalError("database or disk is full")

    browser, settings.SESSION_SAVE_EVERY_REQUEST = acme.browser("ana"), True
    monkeypatch.setattr(Session, "save", fail)
    assert browser.get("/admin/").status_code == 503


def test_of_those_who_add_a_key_together_one_does_and_an_expired_key_is_free():
    cache.set("key", "old", -1)
    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(lambda number: wait_for(in_database(cache.add, "key", number)), range(8)))
    assert (added.count(True), cache.get("key")) == (1, added.index(True))

import asyncio
from contextlib import suppress

import pytest
from django.db import connection, transaction

from foundation.concurrency.threads import in_database
from foundation.db import feed, notices
from foundation.db.feed import Topic
from tests.support.world import run_worker

TOPIC = Topic[str]("never polled")
on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has notices.")


def execute(statement, *values):
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall()


async def heard(listener, key):
    """Another process's notices are lost until this one is listening, so it sends until one arrives."""
    async with asyncio.timeout(30):
        while not (news := await listener.changed(0.05)):
            await in_database(execute, "SELECT pg_notify('signalbox', %s)", f"elsewhere {TOPIC.name} {key}")
    return news


@on_postgres
@pytest.mark.anyio
async def test_another_process_wakes_only_the_listener_that_it_names_and_a_lost_connection_is_made_again(monkeypatch):
    monkeypatch.setattr(notices, "_RECONNECT_SECONDS", 0.05)
    with feed.listen(TOPIC.of("a"), TOPIC.of("b"), TOPIC.of("c")) as listener:
        assert await heard(listener, "a") == {TOPIC.of("a")}
        listening = "datname = current_database() AND query = 'LISTEN signalbox'"
        assert await in_database(
            execute, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {listening}"
        )
        await listener.changed(0)
        assert await heard(listener, "b") == {TOPIC.of("b")}


@on_postgres
@pytest.mark.anyio
async def test_nothing_listens_through_a_pooler(monkeypatch):
    monkeypatch.setattr("psycopg.ConnectionInfo.backend_pid", -1)
    assert await asyncio.wait_for(notices.receive(print), 30) is None


def test_a_change_is_announced_only_once_it_has_committed(monkeypatch):
    monkeypatch.setattr(notices, "send", (sent := []).append)
    with suppress(KeyError), transaction.atomic():
        TOPIC.announce("undone")
        raise KeyError
    with transaction.atomic():
        TOPIC.announce("done")
        assert sent == []
    assert sent == ["never polled done"]


def test_reads_and_allowed_writes_send_no_notice_and_an_approval_does(acme, monkeypatch):
    host = acme.host()
    monkeypatch.setattr(notices, "send", (sent := []).append)
    host.call("get_service", name="a")
    assert (acme.status(acme.ask(host, name="sandbox")), sent) == ("succeeded", [])
    acme.decide("cho", asked := acme.ask(host))
    assert "granted " in sent
    run_worker()
    assert sent[-1].endswith(asked)

import asyncio

import pytest
from django.db import OperationalError

from foundation.db import feed
from foundation.db.feed import Topic

pytestmark = [pytest.mark.anyio, pytest.mark.once]


class Table:
    def __init__(self, **rows):
        self.rows, self.queries, self.failures = rows, [], 0
        self.topic = Topic(self.query)

    def query(self, keys):
        self.queries.append(sorted(keys))
        if self.failures:
            self.failures -= 1
            raise OperationalError
        return [(key, self.rows[key]) for key in keys if key in self.rows]

    def until(self, key, value, seconds=30):
        async def look():
            return self.rows.get(key) == value

        return asyncio.ensure_future(feed.wait_until(look, self.topic.of(key), seconds))

    async def polled(self, times):
        goal = len(self.queries) + times
        while len(self.queries) < goal:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_listeners_share_one_query_and_only_those_whose_row_changed_wake():
    table = Table(a=1, b=1)
    waiting = [table.until("a", 2) for _ in range(50)]
    with feed.listen(table.topic.of("b")) as other:
        await other.changed()
        table.rows["a"] = 2
        assert all(await asyncio.gather(*waiting))
        assert not other.woken.is_set()
    assert all(keys == ["a", "b"] for keys in table.queries[:2])


async def test_a_row_that_appears_or_goes_is_a_change_and_a_database_error_is_outlasted():
    table = Table(a=1)
    waiting = [table.until("a", None), table.until("b", 1)]
    await table.polled(2)
    table.failures, table.rows = 1, {"b": 1}
    assert await asyncio.gather(*waiting) == [True, True]


async def test_a_change_in_this_process_wakes_without_a_query(monkeypatch):
    monkeypatch.setattr(feed, "_POLL_SECONDS", 3600)
    table = Table(a=1)
    waiting = table.until("a", 2, seconds=3600)
    await asyncio.sleep(0)
    table.rows["a"] = 2
    await asyncio.to_thread(table.topic.notify, "a")
    assert (await asyncio.wait_for(waiting, 30), table.queries) == (True, [])


async def test_it_gives_up_when_the_time_is_over():
    assert await Table(a=1).until("a", 2, seconds=0.01) is False


async def test_a_listener_is_told_which_of_its_things_changed():
    table = Table(a=1, b=1)
    with feed.listen(a := table.topic.of("a"), b := table.topic.of("b")) as listener:
        assert await listener.changed() == {a, b}
        table.rows["b"] = 2
        assert (await listener.changed(), await listener.changed(0)) == ({b}, set())


async def test_a_listener_that_says_what_it_saw_is_woken_only_if_the_first_poll_differs():
    table = Table(a=1, b=2)
    with feed.listen(a := table.topic.of("a"), b := table.topic.of("b")) as listener:
        listener.saw(a, 1)
        listener.saw(b, 1)
        assert await listener.changed() == {b}


async def test_what_a_later_listener_saw_does_not_hide_a_change_from_an_earlier_one():
    table = Table(a=2)
    with feed.listen(a := table.topic.of("a")) as earlier, feed.listen(a) as later:
        later.saw(a, 2)
        assert await earlier.changed(30) == {a}


async def test_a_costly_topic_is_read_less_often_and_does_not_slow_the_others(monkeypatch):
    monkeypatch.setattr(feed, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(feed, "_LONGEST_PAUSE", 3600)
    read, cheap, costly = feed._read, Table(), Table()
    monkeypatch.setattr(feed, "_read", lambda topic, keys: (read(topic, keys)[0], 30 * (topic is costly.topic)))
    with feed.listen(cheap.topic.of("a"), costly.topic.of("a")):
        await cheap.polled(10)
    assert len(costly.queries) <= 2

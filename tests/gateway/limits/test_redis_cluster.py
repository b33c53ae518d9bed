"""Shared limits on a real Redis cluster."""

import asyncio
import time
from contextlib import ExitStack

import pytest
import redis

from foundation.concurrency.loops import wind_down
from gateway.limits import counters
from gateway.limits.counters import Limit, Ticket
from tests.support.browser import require
from tests.support.processes import Process, free_port
from tests.support.world import eventually

pytestmark = pytest.mark.once


@pytest.fixture
def shards(tmp_path, settings):
    """Two of them. REDIS_URL names only the first."""
    ports = [(free_port(), free_port()) for _ in range(2)]
    with ExitStack() as stack:
        clients = []
        for number, (port, bus) in enumerate(ports):
            command = [require("redis-server"), "--port", port, "--bind", "127.0.0.1", "--save", ""]
            command += ["--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", f"{port}.conf"]
            stack.enter_context(Process(command, cwd=tmp_path)).says("Ready to accept")
            clients.append(stack.enter_context(redis.Redis("127.0.0.1", port)))
            clients[-1].execute_command("CLUSTER", "ADDSLOTSRANGE", number * 8192, number * 8192 + 8191)
        clients[0].execute_command("CLUSTER", "MEET", "127.0.0.1", *ports[1])
        eventually(lambda: all(c.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for c in clients))
        settings.REDIS_URL = f"redis://127.0.0.1:{ports[0][0]}/0"
        yield clients


def test_processes_share_each_tenants_limits_on_whichever_shard_holds_them(shards, monkeypatch, caplog):
    async def take_in_a_new_process(tenant):
        monkeypatch.setattr(counters, "_here", counters._Here())
        limits = [Limit("at once", f"{tenant}:at_once", 1, False), Limit("rate", f"{tenant}:rate", 2, True)]
        return await counters.take(limits)

    async def use(tenant):
        for _ in range(2):
            ticket = await take_in_a_new_process(tenant)
            assert (type(ticket), (await take_in_a_new_process(tenant)).name) == (Ticket, "at once")
            ticket.give_back()
            await asyncio.gather(*counters._releases.get())
        return (await take_in_a_new_process(tenant)).name

    async def use_all():
        try:
            return [await use(tenant) for tenant in "abcd"]
        finally:
            await wind_down()

    eventually(lambda: time.time() % 60 < 55)
    assert (asyncio.run(use_all()), caplog.messages) == (["rate"] * 4, [])
    assert all(shard.dbsize() for shard in shards)

"""The faults. Only what was killed is started again, as a supervisor would. The rest must recover by itself."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import redis

from benchmarks import rig
from benchmarks.faults.hosts import Hosts
from benchmarks.faults.system import TENANTS, System
from benchmarks.rig import Service

_PATIENCE_SECONDS = 45


def _kill(*services: Service) -> None:
    for service in services:
        service.process.kill()
        service.process.wait()


class Schedule:
    def __init__(self, system: System, hosts: Hosts, *, calls: int, pause: float) -> None:
        self._system, self._hosts, self._calls, self._pause = system, hosts, calls, pause
        self.rounds, self._interrupted = 0, threading.Event()
        # What should have happened and did not.
        self.missed: list[str] = []

    async def run(self) -> None:
        try:
            await asyncio.to_thread(self._inflict)
        except asyncio.CancelledError:
            self._interrupted.set()
            raise

    def _inflict(self) -> None:
        """Every fault, again and again until enough calls have had a result."""
        faults = (self._sigkill, self._hang, self._sigterm, self._crash, self._full_disk, self._redis, self._notebook)
        while not self.missed and (not self.rounds or self._hosts.replies[200] < self._calls):
            self.rounds += 1
            for fault in faults:
                fault()
        self._step("Calm")

    def _wait(self, seconds: float) -> None:
        if self._interrupted.wait(seconds):
            raise InterruptedError

    def _step(self, name: str) -> None:
        self._wait(self._pause)
        print(f"{self._hosts.replies[200]:>9,} calls: {name}", file=sys.stderr, flush=True)

    def _expect(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                return self.missed.append(what)
            self._wait(0.1)
        return None

    def _expect_more(self, what: str, count: Callable[[], int]) -> None:
        before = count()
        self._expect(what, lambda: count() > before)

    def _all_answer(self, status: int) -> bool:
        return all(rig.get(web.port, "/readyz")[0] == status for web in self._system.webs)

    def _expect_recovery(self, cause: str) -> None:
        self._expect(f"ready after {cause}", lambda: self._all_answer(200))
        self._expect_more(f"writes after {cause}", lambda: self._hosts.successes["deploy"])

    def _sigkill(self) -> None:
        for web, worker in zip(self._system.webs, self._system.workers, strict=True):
            self._step("SIGKILL to an instance and a worker")
            _kill(web, worker)
            web.start()
            worker.start()
            web.ready()

    def _hang(self) -> None:
        self._step("The upstream hangs")
        rig.get(self._system.upstream.port, "/hang")
        self._wait(3)
        rig.get(self._system.upstream.port, "/resume")

    def _sigterm(self) -> None:
        for web in self._system.webs:
            self._step("SIGTERM to an instance")
            web.process.terminate()
            if code := web.process.wait(60):
                self.missed.append(f"exit code 0 after SIGTERM, not {code}")
            web.start()
            web.ready()

    def _crash(self) -> None:
        self._step("PostgreSQL crashes")
        self._system.postgres.crash()
        if not self._all_answer(503):
            self.missed.append("not ready without the database")
        self._system.postgres.start()
        self._expect_recovery("a crash")

    def _full_disk(self) -> None:
        self._step("The database's disk is full")
        self._system.postgres.fill_disk()
        self._expect_more("503 on a full disk", lambda: self._hosts.replies[503])
        self._expect("not ready on a full disk", lambda: self._all_answer(503))
        self._step("There is room again")
        self._system.postgres.make_room()
        self._expect_recovery("a full disk")

    def _redis(self) -> None:
        self._step("SIGKILL to Redis")
        _kill(self._system.redis)
        self._step("Redis starts, empty")
        self._expect_more("writes without Redis", lambda: self._hosts.successes["deploy"])
        if not self._all_answer(200):
            self.missed.append("ready without Redis")
        self._system.redis.start()

    def _notebook(self) -> None:
        self._step("SIGKILL to the MCP server")
        _kill(self._system.notebook)
        self._system.notebook.start()
        self._system.notebook.ready()
        self._expect_more("writes in new sessions", lambda: self._hosts.successes["jot"])

    def expect_shared_limits(self) -> None:
        """Once the load has ended, one call shows whether an instance counts in Redis again."""

        def is_counted(web: Service) -> bool:
            with suppress(redis.ConnectionError), redis.Redis("127.0.0.1", self._system.redis_port) as counts:
                counts.flushall()
                asyncio.run(Hosts(web.port, self._system.seeded).read(TENANTS[0]))
                return bool(counts.dbsize())
            return False

        self._expect("each instance counts in Redis again", lambda: all(map(is_counted, self._system.webs)))

"""What the large tenant's work costs the process, and the small tenant beside it."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from benchmarks import rig
from benchmarks.features import calls
from benchmarks.features.tenants import LARGE, SMALL
from benchmarks.features.timing import Host, require

CALLERS, EDITS = 32, 6


@contextmanager
def beside(server: rig.Service, neighbour: Host, what: str) -> Iterator[None]:
    """The small tenant reads a runbook every 10 ms for as long as the block runs."""
    is_over, waits, sizes = threading.Event(), list[float](), list[float]()

    def keep_reading() -> None:
        while not is_over.wait(0.01):
            before = neighbour.seconds
            calls.read_runbook(neighbour, SMALL)
            waits.append(neighbour.seconds - before)
            sizes.append(server.megabytes)

    with ThreadPoolExecutor(1) as thread:
        reading, started = thread.submit(keep_reading), time.perf_counter()
        try:
            yield
        finally:
            is_over.set()
        seconds = time.perf_counter() - started
        reading.result()
    rig.report(what, f"{seconds:.1f} s, {max(sizes):.0f} MB; another tenant waits {max(waits) * 1000:.0f} ms at most")


def edits(server: rig.Service, token: str, api_token: str) -> None:
    """It ends when each caller has been answered after the last edit."""
    is_edited = threading.Event()

    def keep_calling(_: int) -> None:
        host, is_last = Host(server.port, f"/t/{LARGE.slug}/mcp", token), False
        while not is_last:
            is_last = is_edited.is_set()
            calls.complete(host, LARGE)
            time.sleep(0.05)

    url = f"http://127.0.0.1:{server.port}/api/v1/t/{LARGE.slug}/tools/tool_1/"
    with (
        ThreadPoolExecutor(CALLERS) as threads,
        httpx2.Client(headers={"Authorization": f"Bearer {api_token}"}, trust_env=False, timeout=60) as api,
    ):
        callers = threads.map(keep_calling, range(CALLERS))
        try:
            for number in range(EDITS):
                time.sleep(0.1)
                response = api.patch(url, json={"title": f"Edit {number}"})
                require(response.status_code == 200, response.text)
        finally:
            is_edited.set()
        list(callers)

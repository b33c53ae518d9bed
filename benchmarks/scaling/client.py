"""Timed requests to the console, the API and SCIM."""

import http.client
import json
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmarks.rig import report

# A child's peak memory starts at its parent's, so this process must stay small.
_MOST_KEPT = 2 * 1024 * 1024


@dataclass
class Person:
    name: str
    port: int
    headers: dict[str, str]

    def send(self, method: str, path: str, body: Any = None) -> tuple[int, bytes, float]:
        """The status, the body and the milliseconds. Of a long download it keeps only the end."""
        connection, started = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120), time.perf_counter()
        try:
            content = None if body is None else json.dumps(body).encode()
            connection.request(method, path, content, self.headers | {"Content-Type": "application/json"})
            response = connection.getresponse()
            kept = b""
            while piece := response.read(_MOST_KEPT):
                kept = kept[-_MOST_KEPT:] + piece
            return response.status, kept, (time.perf_counter() - started) * 1000
        finally:
            connection.close()

    def ask(self, method: str, path: str, body: Any = None, *, holding: str = "") -> tuple[bytes, float]:
        """It must succeed, and its body must hold this text."""
        status, content, milliseconds = self.send(method, path, body)
        if status >= 300 or holding.encode() not in content:
            raise SystemExit(f"{method} {path} answered {self.name} with {status}: {content[:300]!r}")
        return content, milliseconds

    def time(self, path: str, *, holding: str = "") -> float:
        """The first request may fill a cache, so it counts only if it is quick. Otherwise the median of three."""
        if (first := self.ask("GET", path, holding=holding)[1]) < 100:
            return first
        return statistics.median([first, *(self.ask("GET", path)[1] for _ in range(2))])


def summarize(title: str, times: Iterable[tuple[float, str]]) -> None:
    ordered = sorted(times)
    typical = statistics.median(milliseconds for milliseconds, _ in ordered)
    report(f"{title} ({len(ordered)})", f"median {typical:.0f} ms, slowest {ordered[-1][0]:.0f} ms: {ordered[-1][1]}")

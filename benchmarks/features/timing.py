"""Timing one request at a time, and checking its answer."""

import http.client
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks import load, rig
from benchmarks.features.tenants import JSON

META = {"io.modelcontextprotocol/protocolVersion": load.MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def require(condition: object, found: object) -> None:
    if not condition:
        sys.exit(f"A wrong answer: {str(found)[:1000]}")


class Host:
    """`seconds` is how long it has waited for answers, which leaves out the time that it takes to read them."""

    def __init__(self, port: int, path: str, token: str) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self._path, self._token, self.seconds = path, token, 0.0
        self._used = time.perf_counter()

    def request(self, method: str, **params: Any) -> JSON:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", "Mcp-Method": method}
        headers |= {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": load.MODERN}
        headers |= {"Mcp-Name": name} if (name := params.get("name") or params.get("uri")) else {}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": META}}).encode()
        if (started := time.perf_counter()) > self._used + 3:
            # The server closes a connection that is idle.
            self._connection.close()
        self._connection.request("POST", self._path, body, headers)
        response = self._connection.getresponse()
        answer = response.read()
        self._used = time.perf_counter()
        self.seconds += self._used - started
        is_stream = response.headers.get_content_type() == "text/event-stream"
        message = json.loads(answer.rpartition(b"\ndata: ")[2] if is_stream else answer)
        require("result" in message and not message["result"].get("isError"), message)
        return dict(message["result"])

    def call(self, name: str, **arguments: Any) -> JSON:
        return self.request("tools/call", name=name, arguments=arguments)

    def listed(self, method: str, field: str) -> list[JSON]:
        """All its pages."""
        items = (page := self.request(method))[field]
        while cursor := page.get("nextCursor"):
            items += (page := self.request(method, cursor=cursor))[field]
        return list(items)


def median_ms(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter, rounds: int = 9) -> float:
    """After one round that is not counted."""
    durations = []
    for _ in range(rounds + 1):
        started = clock()
        work()
        durations.append(clock() - started)
    return statistics.median(durations[1:]) * 1000


def report(feature: str, small: float, large: float, large_is: str, unit: str = "ms") -> None:
    rig.report(feature, f"{small:.1f} {unit}; {large:.1f} {unit} {large_is}")

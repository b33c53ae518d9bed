"""A light load generator. It shares the machine with what it measures, so it speaks HTTP by itself."""

import asyncio
import secrets
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any

import uvloop
from pydantic_core import from_json, to_json

from benchmarks.upstream import RELEASES

MODERN, LEGACY = "2026-07-28", "2025-11-25"
_META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
# A connection's credential. Its signs can be escaped in several ways, which is the harder case for masking.
AUTH = {"type": "bearer", "secret": "bench/" + secrets.token_urlsafe(24) + "+=="}
_run, _numbers = secrets.token_hex(4), count()


class WrongReply(Exception):
    pass


@dataclass
class Caller:
    """One connection."""

    port: int
    tenant: str
    token: str = ""
    version: str = MODERN
    session: str = ""

    async def connect(self) -> "Caller":
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port, limit=2**20)
        if self.version == LEGACY and not self.session:
            hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "load", "version": "1"}}
            self.session = _field((await self.post("initialize", hello))[1], "mcp-session-id")
        return self

    def send(self, method: str, params: dict[str, Any]) -> None:
        lines = f"Mcp-Session-Id: {self.session}\r\n" if self.session else ""
        if self.version == MODERN:
            params = params | {"_meta": _META}
            lines += f"Mcp-Method: {method}\r\n" + (f"Mcp-Name: {params['name']}\r\n" if "name" in params else "")
        body = to_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        head = (
            f"POST /t/{self.tenant}/mcp HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n{lines}"
            f"Authorization: Bearer {self.token}\r\nMCP-Protocol-Version: {self.version}\r\n"
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        self.writer.write(head.encode() + body)

    async def post(self, method: str, params: dict[str, Any]) -> tuple[int, str, bytes]:
        self.send(method, params)
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        if length := _field(head, "content-length"):
            return int(head[9:12]), head, await self.reader.readexactly(int(length))
        events = b""
        while size := int(await self.reader.readuntil(b"\r\n"), 16):
            events += (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readexactly(2)
        return int(head[9:12]), head, events.rpartition(b"data: ")[2]

    async def result(self, method: str, params: dict[str, Any]) -> Any:
        status, _, body = await self.post(method, params)
        if status != 200 or "result" not in (message := from_json(body)):
            raise WrongReply(f"HTTP {status}: {body[:500]!r}")
        return message["result"]


def _field(head: str, name: str) -> str:
    start = head.lower().find(f"\n{name}:")
    return head[start + len(name) + 2 : head.index("\r", start)].strip() if start >= 0 else ""


def new_name() -> str:
    return f"{_run}-{next(_numbers)}"


def require_echo(result: Any, tenant: str, name: str) -> None:
    data = result.get("structuredContent", {})
    if result.get("isError") or (data.get("tenant"), data.get("name")) != (tenant, name):
        raise WrongReply(f"{tenant} asked for {name}, and got {result}")


Work = Callable[[Caller], Awaitable[None]]


def reads(tools: int = 48) -> Work:
    names = cycle([f"tool_{number}" for number in range(tools)])

    async def read(caller: Caller) -> None:
        params = {"name": next(names), "arguments": {"name": (name := new_name())}}
        require_echo(await caller.result("tools/call", params), caller.tenant, name)

    return read


def read_of(tool: str) -> Work:
    async def read(caller: Caller) -> None:
        params = {"name": tool, "arguments": {"name": (name := new_name())}}
        require_echo(await caller.result("tools/call", params), caller.tenant, name)

    return read


async def read_large(caller: Caller) -> None:
    params = {"name": "releases", "arguments": {"name": (name := new_name())}}
    require_echo(result := await caller.result("tools/call", params), caller.tenant, name)
    if len(result["structuredContent"]["releases"]) != RELEASES or len(result["content"][0]["text"]) < 25_000:
        raise WrongReply(f"The reply for {name} is not whole.")


async def write(caller: Caller) -> None:
    params = {"name": "deploy", "arguments": {"name": (name := new_name()), "operation_key": name}}
    require_echo(await caller.result("tools/call", params), caller.tenant, name)


async def direct(caller: Caller) -> None:
    """The same request that a read makes, straight to the upstream."""
    caller.writer.write(b"GET /bench/services/a HTTP/1.1\r\n\r\n")
    await caller.reader.readuntil(b"}")


def lists() -> Work:
    """The first reply is read in full, and each later one must be the same bytes."""
    checked: set[bytes] = set()

    async def list_tools(caller: Caller) -> None:
        status, _, body = await caller.post("tools/list", {})
        if body not in checked:
            if status != 200 or len(from_json(body)["result"]["tools"]) < 50:
                raise WrongReply(f"HTTP {status}: {body[:500]!r}")
            checked.add(body)

    return list_tools


@dataclass(frozen=True)
class Run:
    per_second: float
    median_ms: float


def drive(callers: list[Caller], work: Work, *, seconds: float = 600, calls: int = 10**6) -> Run:
    """Each caller sends its next request as soon as it has an answer, until the time or the calls are used up."""
    durations: list[float] = []

    async def keep_calling(caller: Caller, deadline: float) -> None:
        while (started := time.perf_counter()) < deadline and len(durations) < calls:
            await work(caller)
            durations.append(time.perf_counter() - started)
        caller.writer.close()

    async def all_callers() -> float:
        await asyncio.gather(*(caller.connect() for caller in callers))
        started = time.perf_counter()
        async with asyncio.timeout(seconds + 60):
            await asyncio.gather(*(keep_calling(caller, started + seconds) for caller in callers))
        return time.perf_counter() - started

    elapsed = uvloop.run(all_callers())
    return Run(len(durations) / elapsed, statistics.median(durations) * 1000)


def callers_of(port: int, tenant: str, tokens: list[str], version: str = MODERN, count: int = 32) -> list[Caller]:
    return [Caller(port, tenant, tokens[number % len(tokens)], version) for number in range(count)]


def in_turns(contenders: dict[str, Callable[[float], Run]], *, seconds: float = 3, rounds: int = 3) -> dict[str, Run]:
    """The median of each one's rounds. They take turns, so that a slow spell of the machine hits them alike."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name, contender in contenders.items():
            run = contender(seconds if number else min(seconds, 1))
            runs[name] += [run] if number else []
    return {
        name: Run(statistics.median(r.per_second for r in own), statistics.median(r.median_ms for r in own))
        for name, own in runs.items()
    }

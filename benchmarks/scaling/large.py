"""Memory, over writes with 4 MB replies and calls with 900 kB of arguments."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks import load
from benchmarks.rig import Service, Site, report
from benchmarks.scaling.client import Person

WRITES, CALLS, WAITING = 40, 100, 50
_REPLY = json.dumps(
    [{"number": n, "name": f"Order {n} of Zoë Müller"} for n in range(68_000)], ensure_ascii=False
).encode()
_NOTE = "Nine hundred kilobytes of notes. " * 27_000
_PAGES = (
    *("/admin/", "/admin/inbox/", "/admin/gateway/operation/", "/admin/approvals/approval/"),
    *("/admin/approvals/notification/", "/admin/audit/event/", "/admin/timeline/?person=m0@large.example"),
    *(f"/api/v1/t/large/{section}/?limit=1000" for section in ("operations", "approvals", "audit")),
)
_READING_ALL = (
    *("/admin/audit/event/?q=kilobytes", "/admin/audit/event/export/", "/admin/audit/event/csv/"),
    *("/admin/approvals/approval/csv/", "/admin/evidence/?since=2020-01-01&until=2999-01-01"),
)


class _LargeReplies(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(_REPLY)))
        self.end_headers()
        self.wfile.write(_REPLY)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def _large_replies() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _LargeReplies) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def call(caller: load.Caller, tool: str, status: str, **arguments: str) -> None:
    async def once(caller: load.Caller) -> None:
        given = {"name": tool, "arguments": arguments | {"operation_key": load.new_name()}}
        if (result := await caller.result("tools/call", given))["_meta"]["signalbox/operation"]["status"] != status:
            raise load.WrongReply(str(result)[:500])

    load.drive([caller], once, calls=1)


def make_originals(admin: Person, caller: load.Caller) -> None:
    """A write with a large reply, and a request with large arguments."""
    api, schema = "/api/v1/t/large/", {"type": "object", "properties": {"name": {"type": "string"}, "note": {}}}
    with _large_replies() as url:
        admin.ask("PATCH", f"{api}connections/deploys/", {"url": url, "auth": load.AUTH})
        admin.ask("PATCH", f"{api}tools/deploy/", {"input_schema": schema})
        call(caller, "deploy", "succeeded", name="large")
        call(caller, "deploy", "pending_approval", name="held", note=_NOTE)


@contextmanager
def _peak_of(server: Service) -> Iterator[list[float]]:
    seen, is_over = [server.megabytes], threading.Event()

    def watch() -> None:
        while not is_over.wait(0.01):
            seen.append(server.megabytes)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield seen
    finally:
        is_over.set()
        watcher.join()


def measure(site: Site, server: Service, admin: Person, stored: int) -> None:
    report(f"{site.engine}: a reply of {len(_REPLY) / 1e6:.1f} MB is stored in", f"{stored / 1e6:.1f} MB")
    with _peak_of(server) as seen:
        slowest = max((admin.time(path), path) for path in _PAGES)
    report(
        f"{site.engine}: lists over large rows", f"{max(seen):.0f} MB peak, slowest {slowest[0]:.0f} ms: {slowest[1]}"
    )
    with _peak_of(server) as seen:
        for path in _READING_ALL:
            admin.ask("GET", path)
        admin.ask("POST", "/api/v1/t/large/audit/verify/", holding="signature")
    report(f"{site.engine}: search, downloads and verify over them", f"{max(seen):.0f} MB peak")

"""How long an edit takes to reach listeners on two server processes. Uses DATABASE_URL if it is set."""

import os
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

SIGNALBOX = str(Path(sys.executable).with_name("signalbox"))
EDITS = 20
TENANT = f"bench-{secrets.token_hex(4)}"
BUNDLE = f"""
format: 1
tenant: {{slug: {TENANT}, name: Benchmark}}
members: [{{email: ben@example.com}}]
runbooks: [{{uri: "runbook://one", text: "TEXT"}}]
toolsets: [{{name: all, groups: [everyone], runbooks: ["runbook://one"]}}]
"""
LISTEN = b"""{"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": {
"notifications": {"resourceSubscriptions": ["runbook://one"]},
"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
"io.modelcontextprotocol/clientCapabilities": {}}}}"""


def listen(stack: ExitStack, token: str) -> Any:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = subprocess.Popen([SIGNALBOX, "serve", "--port", str(port)], stderr=subprocess.DEVNULL)
    stack.callback(server.wait)
    stack.callback(server.terminate)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "subscriptions/listen"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/t/{TENANT}/mcp", LISTEN, headers)
    for _ in range(100):
        with suppress(OSError):
            return stack.enter_context(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
        time.sleep(0.2)
    sys.exit("The server did not start.")


def main() -> None:
    with ExitStack() as stack:
        os.environ["SIGNALBOX_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["DJANGO_SETTINGS_MODULE"] = "platform_core.settings"
        subprocess.run([SIGNALBOX, "migrate"], check=True, capture_output=True)

        import django

        django.setup()
        from catalog import bundles
        from catalog.kinds.base import OPERATOR

        bundles.apply(BUNDLE, by=OPERATOR)
        token = subprocess.getoutput(f"{SIGNALBOX} token --tenant {TENANT} --user ben@example.com 2>/dev/null")
        streams, seconds = [listen(stack, token), listen(stack, token)], []
        for number in range(EDITS):
            began = time.perf_counter()
            bundles.apply(BUNDLE.replace("TEXT", str(number)), by=OPERATOR)
            for stream in streams:
                next(line for line in stream if b"resources/updated" in line)
            seconds.append(time.perf_counter() - began)
        print(f"{EDITS} edits, until both heard: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s")


if __name__ == "__main__":
    main()

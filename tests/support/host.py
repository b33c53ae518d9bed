"""A bare MCP host, for tests that look at the wire."""

import json
from itertools import count

import httpx2

MODERN, LEGACY = "2026-07-28", "2025-11-25"
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
FORMS = {"elicitation": {"form": {}}}
LINKS = {"elicitation": {"url": {}}}

http = httpx2.Client(
    timeout=60, trust_env=False, limits=httpx2.Limits(max_connections=200, max_keepalive_connections=0)
)


class RpcFailure(Exception):
    def __init__(self, status, error):
        super().__init__(f"HTTP {status}: {error}")
        self.status, self.code, self.message, self.data = (
            status,
            error.get("code"),
            error.get("message"),
            error.get("data"),
        )


def events(response):
    """The JSON-RPC messages of a response, as they arrive."""
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        yield json.loads(response.read())
        return
    for line in response.iter_lines():
        if line.startswith("data:"):
            yield json.loads(line[5:])


class Host:
    def __init__(self, url, token, version=MODERN, capabilities=None):
        self.url, self.token, self.version, self.capabilities = url, token, version, capabilities or {}
        self.session = None
        self.notifications = []
        # Answers a 2025-era server request.
        self.on_request = None
        self._ids = count(1)

    def but(self, **changes):
        return Host(**{key: getattr(self, key) for key in ("url", "token", "version", "capabilities")} | changes)

    def headers(self):
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": self.version}
        headers |= {"Mcp-Session-Id": self.session} if self.session else {}
        return headers | ({"Authorization": f"Bearer {self.token}"} if self.token else {})

    def build(self, method, params=None):
        params, headers = dict(params or {}), self.headers()
        if self.version == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
            name = params.get("name") or params.get("uri") or params.get("taskId")
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": str(name)} if name else {})
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}, headers

    def post(self, method, params=None, headers=None):
        body, usual = self.build(method, params)
        sent = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        return http.post(self.url, json=body, headers=sent)

    def initialize(self):
        params = {"protocolVersion": self.version, "capabilities": self.capabilities}
        response = self.post("initialize", params | {"clientInfo": {"name": "tests", "version": "1"}})
        self.session = response.headers["mcp-session-id"]
        return response.json()["result"]

    def stream(self, method, params=None):
        body, headers = self.build(method, params)
        return http.stream("POST", self.url, json=body, headers=headers)

    def respond(self, request_id, result):
        return http.post(self.url, json={"jsonrpc": "2.0", "id": request_id, "result": result}, headers=self.headers())

    def rpc(self, method, params=None):
        if self.version != MODERN and self.session is None:
            self.initialize()
        with self.stream(method, params) as response:
            for message in events(response):
                if "result" in message:
                    return message["result"]
                if "error" in message:
                    error = message["error"]
                    raise RpcFailure(response.status_code, error if isinstance(error, dict) else {"message": error})
                if "id" in message:
                    self.on_request(message)
                else:
                    self.notifications.append(message)
        raise AssertionError("The stream ended without a response.")

    def call(self, tool, /, **arguments):
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})

    def tools(self):
        return [tool["name"] for tool in self.rpc("tools/list")["tools"]]

    def status(self, operation_id, wait=0):
        return self.call("operation_status", id=operation_id, wait_seconds=wait)


def text(result):
    return "\n".join(block.get("text", "") for block in result["content"])


def operation(result):
    return result["_meta"]["signalbox/operation"]

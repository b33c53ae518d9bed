"""A domain service on loopback that records what reaches it."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_site_ports = set()


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""


class Upstream:
    """`answer` returns (status, body) or (status, body, headers). None hangs up without a reply."""

    def __init__(self, tls=None):
        self.received = []
        self.stopping = threading.Event()
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Received(self.command, self.path, self.headers, body)
                upstream.received.append(request)
                reply = upstream.answer(request)
                if reply is None:
                    self.close_connection = True
                    return
                status, content, headers = (*reply, {})[:3]
                streamed = hasattr(content, "__next__")
                payload = content if streamed or isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                length = {"Connection": "close"} if streamed else {"Content-Length": str(len(payload))}
                for name, value in {"Content-Type": "application/json", **length, **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                for chunk in payload if streamed else [payload]:
                    self.wfile.write(chunk)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *args):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        # A client's document is cached by its URL for the whole run, so no two sites may get the same port.
        while tls and self._server.server_port in _site_ports:
            self._server.server_close()
            self._server = _Server(("127.0.0.1", 0), Handler)
        if tls:
            _site_ports.add(self._server.server_port)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, request):
        return 200, {"ok": True}

    def stop(self):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [request for request in self.received if request.method != "GET"]


class Deploys(Upstream):
    """Services with a version, enforced through If-Match. `on_write` and `on_read` replace the usual answers."""

    def __init__(self):
        super().__init__()
        self.version = 7
        self.on_write = self.on_read = None
        self._lock = threading.Lock()

    def answer(self, request):
        if request.method == "GET":
            return (self.on_read or self.read)(request)
        return (self.on_write or self.write)(request)

    def read(self, request):
        name = request.path.split("/")[-1]
        if name == "missing":
            return 404, {"error": "no such service"}
        return 200, {"name": name, "release": "v42", "version": self.version}, {"ETag": f'W/"tag-{self.version}"'}

    def write(self, request):
        with self._lock:
            if request.headers.get("If-Match", f'"{self.version}"') != f'"{self.version}"':
                return 412, {"error": "changed"}
            self.version += 1
            return 200, {"done": request.json if request.body else None, "version": self.version}


class Services(Deploys):
    """Each service has a version of its own."""

    def __init__(self):
        super().__init__()
        self.versions = defaultdict(lambda: 7)

    def read(self, request):
        name = request.path.split("/")[2]
        return (
            (404, {}) if name == "missing" else (200, {"name": name, "release": "v42", "version": self.versions[name]})
        )

    def write(self, request):
        name = request.path.split("/")[2]
        with self._lock:
            if request.headers.get("If-Match", f'"{self.versions[name]}"') != f'"{self.versions[name]}"':
                return 412, {"error": "changed"}
            self.versions[name] += 1
            return 200, {"version": self.versions[name]}

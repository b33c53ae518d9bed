"""Private authorities, client certificates, a connection's own headers, and the operator's proxy."""

import select
import socket
import socketserver
import ssl
import threading
from base64 import b64encode

import pytest
import trustme

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from foundation.net import proxies
from foundation.problems import Invalid
from tests.support.database import everything_stored
from tests.support.forms import Form
from tests.support.upstream import Upstream

PRIVATE = trustme.CA()
IDENTITY = PRIVATE.issue_cert("signalbox.example")
CA, CERTIFICATE, KEY = (
    pem.bytes().decode() for pem in (PRIVATE.cert_pem, IDENTITY.cert_chain_pems[0], IDENTITY.private_key_pem)
)
CLIENT = {"certificate": CERTIFICATE, "secret": KEY}


@pytest.fixture
def cluster(start):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    PRIVATE.issue_cert("127.0.0.1").configure_cert(context)
    PRIVATE.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    return start(Upstream(context))


def read(world):
    return world.host().call("get_service", name="a")


def said(world):
    return read(world)["content"][0]["text"]


def test_a_private_service_needs_its_authority_and_a_client_certificate(acme, cluster):
    acme.put("connection", {"name": "deploys", "url": cluster.url})
    assert "can name its own `ca`" in said(acme)
    acme.edit("connection", "deploys", ca=CA)
    assert read(acme)["isError"]
    acme.edit("connection", "deploys", client_certificate=CLIENT)
    assert read(acme)["structuredContent"] == {"ok": True}
    acme.edit("connection", "deploys", timeout="4s")
    assert not read(acme)["isError"]
    with acme.scope():
        assert KEY.splitlines()[1] not in everything_stored() + bundles.export(by=OPERATOR)


def test_one_connections_authority_and_certificate_do_not_serve_another(acme, cluster):
    acme.put("connection", {"name": "deploys", "url": cluster.url, "ca": CA, "client_certificate": CLIENT})
    acme.put("connection", {"name": "plain", "url": cluster.url})
    acme.expose({"name": "other", "kind": "read", "connection": "plain", "http": {"method": "GET", "path": "/"}})
    assert (read(acme)["isError"], acme.host().call("other")["isError"]) == (False, True)


@pytest.mark.parametrize(
    "spelled",
    [lambda pem: pem.replace("\n", "\r\n"), lambda pem: b64encode(pem.encode()).decode(), lambda pem: f"\ufeff  {pem}"],
)
def test_pem_is_taken_as_people_paste_it(acme, cluster, spelled):
    given = {"certificate": spelled(CERTIFICATE), "secret": spelled(KEY)}
    row = acme.put(
        "connection", {"name": "deploys", "url": cluster.url, "ca": spelled(CA), "client_certificate": given}
    )
    assert (row.ca, read(acme)["isError"]) == (CA, False)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"ca": "not a certificate"}, "in PEM"),
        ({"ca": CA + KEY}, "holds a private key"),
        (
            {"client_certificate": CLIENT | {"secret": PRIVATE.private_key_pem.bytes().decode()}},
            "key that belongs to it",
        ),
        ({"url": "http://a.example", "ca": CA}, "needs an https"),
        ({"headers": {"Host": "b.example"}}, "sets this header itself"),
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, "one line"),
    ],
)
def test_a_mistake_is_refused_on_save(acme, keys, words):
    with pytest.raises(Invalid, match=words):
        acme.put("connection", {"name": "new", "url": "https://a.example"} | keys)


def test_fixed_and_secret_headers_are_sent_and_the_secret_ones_are_never_shown(acme, deploys, start):
    headers = {
        "Accept": "application/vnd.v2+json",
        "DD-APPLICATION-KEY": "typed-in-clear",
        "X-Two": {"secret": "second-secret"},
    }
    acme.edit("connection", "deploys", headers=headers)
    acme.edit("connection", "deploys", timeout="4s")
    deploys.on_read = lambda request: (200, dict(request.headers))
    echoed = said(acme)
    sent = deploys.received[-1].headers
    assert [sent[name] for name in headers] == ["application/vnd.v2+json", "typed-in-clear", "second-secret"]
    assert not any(secret in echoed + everything_stored() for secret in ("typed-in-clear", "second-secret"))

    elsewhere = start(Upstream())
    acme.edit("connection", "deploys", url=elsewhere.url, auth=None)
    assert ("an admin must enter it" in said(acme), elsewhere.received) == (True, [])


def test_the_console_keeps_what_it_does_not_show(acme, cluster):
    keys = {"ca": CA, "client_certificate": CLIENT, "headers": {"X-Key": "a-stored-key"}}
    row = acme.put("connection", {"name": "deploys", "url": cluster.url, **keys})
    admin, url = acme.browser("ana"), f"/admin/connectors/connection/{row.pk}/change/"
    assert admin.post(url, Form(admin.get(url)).values | {"timeout": "4s"}).status_code == 302
    assert (read(acme)["isError"], cluster.received[-1].headers["X-Key"]) == (False, "a-stored-key")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        self.lines = []
        super().__init__(("127.0.0.1", 0), self.Handler)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            head = self.request.recv(65536)
            method, target, _ = head.decode().split(" ", 2)
            self.server.lines.append(f"{method} {target}")
            port = int(target.split(":")[-1].partition("/")[0])
            with socket.create_connection(("127.0.0.1", port)) as onward:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n") if method == "CONNECT" else onward.sendall(head)
                other = {onward: self.request, self.request: onward}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def proxy(start, monkeypatch):
    running = start(Proxy())
    for name in ("HTTPS_PROXY", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{running.server_address[1]}")
    proxies.configured.cache_clear()
    yield running
    monkeypatch.undo()
    proxies.configured.cache_clear()


def test_requests_go_through_the_operators_proxy_and_the_guard_still_applies(acme, deploys, cluster, proxy):
    assert not read(acme)["isError"]
    acme.put("connection", {"name": "deploys", "url": cluster.url, "ca": CA, "client_certificate": CLIENT})
    assert not read(acme)["isError"]
    assert proxy.lines == [f"GET {deploys.url}/services/a", f"CONNECT 127.0.0.1:{cluster.port}"]
    acme.edit("tenant", acme.slug, private_networks=[])
    for url in (cluster.url, f"http://localhost:{deploys.port}"):
        acme.put("connection", {"name": "deploys", "url": url})
        assert "private address" in said(acme)
    assert len(proxy.lines) == 2


def test_no_proxy_names_the_exceptions(acme, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "internal.example, 127.0.0.0/8")
    proxies.configured.cache_clear()
    assert (read(acme)["isError"], proxy.lines) == (False, [])

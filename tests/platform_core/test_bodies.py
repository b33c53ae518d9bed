"""A body past its limit is refused before it is read, under either server."""

import socket
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.processes import Server

pytestmark = pytest.mark.once
MEGABYTE = 2**20


@pytest.fixture(scope="module", params=["daphne", "uvicorn"])
def server(request):
    with Server("--server", request.param, "--no-worker") as running:
        yield running.ready()


def status_after(server, path, *headers, body=b""):
    """The request is never finished, so an answer shows that the server did not wait for all of it."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        lines = [f"POST {path} HTTP/1.1", f"Host: {urlsplit(server.url).netloc}", "Content-Type: application/json"]
        connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode() + body)
        return int(connection.recv(4096).split()[1])


@pytest.mark.parametrize(
    ("path", "megabytes", "status"),
    [
        ("/t/acme/mcp", 500, 401),
        ("/accounts/login/", 2, 413),
        ("/oauth/token", 2, 413),
        ("/api/v1/t/acme/bundle/", 21, 413),
        ("/admin/bundle/", 53, 413),
    ],
)
@pytest.mark.parametrize("more", [[], ["Expect: 100-continue"]])
def test_a_declared_length_is_refused_before_the_body_comes(server, path, megabytes, status, more):
    assert status_after(server, path, f"Content-Length: {megabytes * MEGABYTE}", *more) == status


def test_a_chunked_body_is_refused_once_it_passes_the_limit(server):
    chunks = (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 18
    assert status_after(server, "/oauth/token", "Transfer-Encoding: chunked", body=chunks) == 413


def test_a_client_that_sends_everything_first_still_reads_the_refusal(server):
    with httpx2.Client(trust_env=False) as client:
        response = client.post(f"{server.url}/oauth/token", content=b" " * 30 * MEGABYTE)
        assert (response.status_code, "1 MiB at most" in response.text) == (413, True)
        assert client.get(f"{server.url}/healthz").status_code == 200


def test_a_large_body_within_the_limit_arrives_whole(server):
    form = {"padding": "x" * 900_000, "grant_type": "nonsense"}
    answer = httpx2.post(f"{server.url}/oauth/token", data=form, trust_env=False).json()
    assert answer["error"] == "unsupported_grant_type"

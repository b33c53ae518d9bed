import asyncio
import threading

import pytest

from foundation.concurrency.threads import wait_for
from foundation.net import outbound
from tests.support.upstream import Upstream

pytestmark = pytest.mark.once

GRANTED = outbound.EgressPolicy("tests", ("127.0.0.0/8", "::1/128"))


@pytest.fixture
def service(start):
    return start(Upstream())


def send(method, url, **options):
    return wait_for(outbound.request(method, url, **{"egress": GRANTED, "timeout": 5} | options))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1"])
def test_no_spelling_of_loopback_is_reached_without_a_grant(service, host):
    with pytest.raises(outbound.NotSent):
        send("GET", f"http://{host}:{service.port}/", egress=outbound.EgressPolicy())
    assert service.received == []


def test_a_pooled_connection_is_not_lent_to_a_tenant_without_the_grant(service):
    assert send("GET", service.url, repeatable=True).ok
    with pytest.raises(outbound.NotSent, match="private_networks"):
        send("GET", service.url, repeatable=True, egress=outbound.EgressPolicy("another"))


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_a_write_is_not_repeated_when_the_service_hangs_up(service, method):
    service.answer = lambda request: None
    with pytest.raises(outbound.NoAnswer):
        send(method, service.url)
    assert len(service.received) == 1


def test_a_refused_connection_was_certainly_not_sent(service):
    service.stop()
    with pytest.raises(outbound.NotSent):
        send("POST", service.url)


def test_the_deadline_covers_a_body_that_trickles(service):
    def trickle():
        while not service.stopping.wait(0.02):
            yield b" "

    service.answer = lambda request: (200, trickle())
    with pytest.raises(outbound.NoAnswer, match="within"):
        send("GET", service.url, timeout=0.5)


def test_a_body_is_capped(service):
    service.answer = lambda request: (200, b"x" * 5000)
    response = send("GET", service.url, max_bytes=100)
    assert (len(response.body), response.complete) == (100, False)


def test_redirects_are_not_followed_and_cookies_are_not_kept(service):
    service.answer = lambda request: (307, b"", {"Location": "/elsewhere", "Set-Cookie": "session=1"})
    statuses = [send("GET", f"http://localhost:{service.port}/", repeatable=True).status for _ in range(2)]
    assert statuses == [307, 307]
    assert [(request.path, request.headers["Cookie"]) for request in service.received] == [("/", None)] * 2


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_read_survives_a_service_that_drops_every_reused_connection(service, method):
    seen = set()

    def only_once_on_a_connection(request):
        is_new = threading.current_thread() not in seen
        seen.add(threading.current_thread())
        return (200, b"ok") if is_new else None

    async def burst():
        options = {"egress": GRANTED, "timeout": 5, "repeatable": True}
        return await asyncio.gather(*(outbound.request(method, service.url, **options) for _ in range(4)))

    service.answer = only_once_on_a_connection
    assert [response.body for _ in range(3) for response in wait_for(burst())] == [b"ok"] * 12
    assert len(service.received) > 12

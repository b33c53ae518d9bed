import asyncio
import gc
import os
import socket
import ssl
import tempfile
import threading
from pathlib import Path

import hypothesis
import pytest
import trustme

# Before aiohttp is imported, since it loads the trusted certificates once.
AUTHORITY = trustme.CA()
_certificates = tempfile.TemporaryDirectory()
os.environ["SSL_CERT_FILE"] = str(Path(_certificates.name) / "authority.pem")
AUTHORITY.cert_pem.write_to_path(os.environ["SSL_CERT_FILE"])

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def django_db_setup(django_test_environment, django_db_blocker):
    """One database for the whole run, with real commits, since servers and workers in other processes share it."""
    from aiohttp import connector
    from django.conf import settings
    from django.db import connection
    from django.test.utils import setup_databases

    from foundation.concurrency.loops import wind_down
    from foundation.concurrency.threads import wait_for

    AUTHORITY.configure_trust(connector._SSL_CONTEXT_VERIFIED)
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *settings.PASSWORD_HASHERS]
    with django_db_blocker.unblock():
        setup_databases(verbosity=0, interactive=False, serialized_aliases=(), keepdb=connection.vendor == "sqlite")
        # As the server does. Otherwise the collector takes a large part of the run.
        gc.freeze()
        gc.set_threshold(20_000)
        yield
        wait_for(wind_down())
        if connection.vendor == "postgresql":
            connection.close()
            connection.close_pool()
            with connection._nodb_cursor() as cursor:
                cursor.execute(f'DROP DATABASE "{connection.settings_dict["NAME"]}" WITH (FORCE)')


@pytest.fixture(scope="session", autouse=True)
def origin(django_db_setup):
    """The application on a real socket, in this process and with no worker, so that a test controls each step."""
    import uvicorn
    from django.conf import settings

    from foundation.concurrency.loops import wind_down
    from platform_core.asgi import application

    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings.SIGNALBOX_URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, timeout_graceful_shutdown=1))

    async def serve():
        await server.serve([listener])
        await wind_down()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    yield settings.SIGNALBOX_URL
    server.should_exit = True
    thread.join(10)


@pytest.fixture(autouse=True)
def _no_work_left_over():
    yield
    from django.core.cache import cache

    from approvals.models import Addressee, Notification
    from foundation.scope import all_tenants
    from gateway.models import DriftCheck, Operation

    cache.clear()
    with all_tenants():
        for model in (Operation, Notification, Addressee, DriftCheck):
            model.objects.filter(due_at__isnull=False).delete()


@pytest.fixture(autouse=True)
def _jobs_end_within_their_request(monkeypatch):
    monkeypatch.setattr("console.jobs.SECONDS_TO_WAIT", 120)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def authority():
    return AUTHORITY


@pytest.fixture(scope="session")
def tls():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def start():
    """Starts loopback servers that last for one test."""
    running = []
    yield lambda server: running.append(server) or server
    for server in running:
        server.stop()


@pytest.fixture
def deploys(start):
    from tests.support.upstream import Deploys

    return start(Deploys())


@pytest.fixture
def acme(deploys):
    from tests.support.world import World

    return World(deploys)


@pytest.fixture
def other(start):
    from tests.support.upstream import Deploys
    from tests.support.world import World

    return World(start(Deploys()))


@pytest.fixture
def worker():
    """A worker in this process, for tests that do not step it themselves."""
    from platform_core.background import background_work

    with background_work(with_worker=True):
        yield


@pytest.fixture
async def browser(anyio_backend):
    from tests.support.browser import chromium

    async with chromium() as running:
        yield running

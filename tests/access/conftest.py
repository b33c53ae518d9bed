import pytest

from access.oauth import documents
from foundation.net.outbound import EgressPolicy
from tests.support.oauth import Publisher, SignIn


@pytest.fixture
def publisher(start, tls, monkeypatch):
    monkeypatch.setattr(documents, "EGRESS", EgressPolicy(networks=("127.0.0.0/8",)))
    return start(Publisher(tls))


@pytest.fixture
def flow(acme, publisher):
    return SignIn(acme, publisher.publish())

import pytest

from access.oauth import documents
from foundation.outbound import Reach
from tests.support.oauth import Publisher, SignIn


@pytest.fixture
def publisher(start, tls, monkeypatch):
    monkeypatch.setattr(documents, "REACH", Reach(networks=("127.0.0.0/8",)))
    return start(Publisher(tls))


@pytest.fixture
def flow(acme, publisher):
    return SignIn(acme, publisher.publish())

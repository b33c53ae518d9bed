import pytest


@pytest.fixture
def two_admins(acme):
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    return acme

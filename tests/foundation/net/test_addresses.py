"""The predicate alone: nothing here opens a connection."""

import pytest

from foundation.net.addresses import may_connect

pytestmark = pytest.mark.once

NOT_PUBLIC = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.169.254", "100.64.0.1", "224.0.0.1"),
    *("255.255.255.255", "192.0.0.192", "168.63.129.16", "::1", "::", "fe80::1%eth0", "fc00::1", "fec0::1", "ff02::1"),
    *("::127.0.0.1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1", "2001:db8::1"),
]


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_connect(address, [])


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:4700::1111", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"])
def test_a_public_address_needs_no_grant(address):
    assert may_connect(address, [])


def test_a_grant_opens_its_own_network_only():
    assert may_connect("10.1.2.3", ["10.1.0.0/16"])
    assert may_connect("::ffff:10.1.2.3", ["10.1.0.0/16"])
    assert not may_connect("10.2.0.1", ["10.1.0.0/16"])
    assert not may_connect("::1", ["127.0.0.0/8"])

"""Which network addresses an outbound request may reach."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Special-purpose ranges that some Python versions count as global: protocol assignments and Teredo, the 6to4 relay,
# documentation, and Azure's host service.
_SPECIAL = [ip_network(net) for net in ("192.0.0.0/24", "2001::/23", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]


def may_connect(address: str, granted: Iterable[str]) -> bool:
    """True for a public address, and for any other that lies in one of the granted networks."""
    ip = ip_address(address.partition("%")[0])
    if isinstance(ip, IPv6Address) and ip.ipv4_mapped:
        ip = ip.ipv4_mapped
    return _is_public(ip) or any(ip in ip_network(network) for network in granted)


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    if isinstance(ip, IPv6Address):
        if ip in _NAT64:
            return _is_public(IPv4Address(int(ip) & 0xFFFFFFFF))
        if ip.sixtofour:
            return _is_public(ip.sixtofour)
        if ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)

"""The operator's egress proxy, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY."""

from functools import lru_cache
from urllib.request import getproxies_environment

from requests.utils import should_bypass_proxies
from yarl import URL

from foundation.net.origin import is_loopback


@lru_cache(maxsize=1)
def configured() -> dict[str, str]:
    """By scheme, with the exceptions under `no`."""
    found = getproxies_environment()
    return found if found.keys() & {"http", "https"} else {}


def proxy_for(url: URL) -> URL | None:
    address = configured().get(url.scheme)
    if not address or should_bypass_proxies(str(url.origin()), configured().get("no", "")):
        return None
    proxy = URL(address if "://" in address else f"http://{address}")
    # A proxy on another machine cannot reach this machine's loopback addresses.
    return None if is_loopback(str(url.origin())) and not is_loopback(str(proxy.origin())) else proxy

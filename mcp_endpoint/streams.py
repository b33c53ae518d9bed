"""How many streams that can stay open for long one process holds."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_endpoint.protocol import THROTTLED, RpcError
from tenants.actors import Actor

MAX_IN_ALL = 4000
MAX_PER_TENANT = 1000
MAX_PER_MEMBER = 20

_open: Counter[str | int | None] = Counter()


@contextmanager
def counted(actor: Actor) -> Iterator[None]:
    limits = {None: MAX_IN_ALL, actor.tenant: MAX_PER_TENANT, actor.member_id: MAX_PER_MEMBER}
    if any(_open[holder] >= limit for holder, limit in limits.items()):
        raise RpcError(THROTTLED, "Too many streams are open. Close one, or retry.", {"retryAfter": 30}, status=429)
    _open.update(list(limits))
    try:
        yield
    finally:
        _open.subtract(list(limits))

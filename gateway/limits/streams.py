"""How many streams that can stay open for long one process holds."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from foundation import metrics
from gateway.limits.permits import Throttled
from tenants.actors import Actor

MAX_IN_ALL = 5000
MAX_PER_TENANT = 2500
MAX_PER_MEMBER = 100
_open: Counter[str | int | None] = Counter()


@contextmanager
def counted(actor: Actor) -> Iterator[None]:
    limits = {None: MAX_IN_ALL, actor.tenant: MAX_PER_TENANT, actor.member_id: MAX_PER_MEMBER}
    if any(_open[holder] >= limit for holder, limit in limits.items()):
        raise Throttled(30, "Too many streams are open.")
    _open.update(list(limits))
    try:
        with metrics.STREAMS.track_inprogress():
            yield
    finally:
        _open.subtract(list(limits))

"""The operator's limits on calls per minute, counted in each process."""

import time
from collections import Counter

from audit import log
from foundation.problems import Refused
from gateway.calls import Call
from tenants.models import Tenant


class Throttled(Refused):
    def __init__(self, retry_after: int, why: str = "Too many calls.") -> None:
        super().__init__(f"{why} Try again in {retry_after} s.")
        self.retry_after = retry_after


_minutes: dict[int, Counter[tuple[str, int | None]]] = {}


async def admit(call: Call, tenant: Tenant) -> None:
    minute, second = divmod(int(time.time()), 60)
    if minute not in _minutes:
        _minutes.clear()
    counts = _minutes.setdefault(minute, Counter())
    # The actor's limit goes first, so that one actor's refused calls do not use up the tenant's allowance.
    for name, who in (("actor_calls_per_minute", call.principal.actor.user_id), ("calls_per_minute", None)):
        if limit := tenant.limits.get(name):
            counts[tenant.slug, who] += 1
            if counts[tenant.slug, who] == limit + 1:
                await log.record_async(call.entry("limit.reached", "refused", limit=name))
            if counts[tenant.slug, who] > limit:
                raise Throttled(60 - second)

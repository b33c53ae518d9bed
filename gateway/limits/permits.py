"""The operator's limits on calls: so many a minute, and so many at once, for an actor, a tool and a tenant."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from audit import log
from foundation.problems import Refused
from gateway.calls.call import Call
from gateway.limits import counters
from gateway.limits.counters import Limit
from tenants.models import Tenant

# In each process, unless the operator sets `concurrent_calls`. It keeps one tenant from taking all of a process.
DEFAULT_CONCURRENT_CALLS = 500
_audited: dict[int, set[str]] = {}


class Throttled(Refused):
    def __init__(self, retry_after: int, why: str = "Too many calls.") -> None:
        super().__init__(f"{why} Try again in {retry_after} s.")
        self.retry_after = retry_after


class Permit:
    """A call's place among those that may run at once."""

    def __init__(self, ticket: counters.Ticket) -> None:
        self._ticket, self._holders = ticket, 1

    def keep_for(self, work: asyncio.Future[Any]) -> None:
        """For a write, which goes on when its host has left."""
        self._holders += 1
        work.add_done_callback(self.__exit__)

    def __enter__(self) -> "Permit":
        return self

    def __exit__(self, *_: object) -> None:
        self._holders -= 1
        if not self._holders:
            self._ticket.give_back()


async def admit(call: Call, tenant: Tenant, tool: str = "") -> Permit:
    """Raises Throttled. A refused call counts towards nothing, so one actor cannot use up the tenant's share."""
    taken = await counters.take(list(_limits(tenant, call.principal.actor.user_id, tool)))
    if isinstance(taken, counters.Ticket):
        return Permit(taken)
    minute, second = divmod(int(time.time()), 60)
    if minute not in _audited:
        _audited.clear()
    if taken.key not in (audited := _audited.setdefault(minute, set())):
        audited.add(taken.key)
        await log.record_async(call.entry("limit.reached", "refused", limit=taken.name))
    raise Throttled(60 - second) if taken.per_minute else Throttled(1, "Too many calls are running at once.")


async def admit_run(tenant: Tenant, user_id: int, tool: str) -> Permit | None:
    """A place for a worker's run, if there is one. Runs are counted apart from the calls that wait for them."""
    at_once = (limit for limit in _limits(tenant, user_id, tool) if limit.shared and not limit.per_minute)
    taken = await counters.take([limit._replace(key=f"{limit.key}:runs") for limit in at_once])
    return Permit(taken) if isinstance(taken, counters.Ticket) else None


def _limits(tenant: Tenant, user_id: int, tool: str) -> Iterator[Limit]:
    given, slug = tenant.limits, tenant.slug
    for_tool = given.get("tools", {}).get(tool, {})
    for name, per_minute in (("calls_per_minute", True), ("concurrent_calls", False)):
        if most := given.get(f"actor_{name}"):
            yield Limit(f"actor_{name}", f"{slug}:{name}:actor:{user_id}", most, per_minute)
        if tool and (most := for_tool.get(name) or given.get(f"tool_{name}")):
            yield Limit(f"tool_{name}", f"{slug}:{name}:tool:{tool}", most, per_minute)
        if most := given.get(name):
            yield Limit(name, f"{slug}:{name}", most, per_minute)
    if "concurrent_calls" not in given:
        yield Limit("concurrent_calls", f"{slug}:here", DEFAULT_CONCURRENT_CALLS, per_minute=False, shared=False)

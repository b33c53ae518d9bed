"""The first step of every request: find what the caller may use, and count the request against their limits."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from audit.actions import Action
from catalog.compiled.snapshots import Catalog, Exposure, catalog_for_async
from gateway.calls.call import Call
from gateway.calls.outcomes import CallOutcome, audit
from gateway.limits import permits, streams
from gateway.limits.counters import Limit
from gateway.limits.permits import Throttled
from tenants.actors import Principal

# The limits whose refusals are already in the log, by minute. One event a minute for each limit is enough.
_audited: dict[int, set[str]] = {}


@dataclass(slots=True)
class Admission:
    """Use it in a `with` block, which releases the permit."""

    catalog: Catalog
    exposure: Exposure
    permit: permits.Permit

    def __enter__(self) -> "Admission":
        return self

    def __exit__(self, *_: object) -> None:
        self.permit.__exit__()

    @contextmanager
    def only_waiting(self, call: Call) -> Iterator[None]:
        """The call now counts as a stream, so that hosts which wait cannot use up the tenant's concurrent calls."""
        with ExitStack() as stack:
            # Where there is no room for a stream, it goes on counting as a call.
            with suppress(Throttled):
                stack.enter_context(streams.counted(call.principal.actor))
                self.permit.release_early()
            yield


async def exposure_for(principal: Principal) -> Exposure:
    return (await catalog_for_async(principal.actor)).exposure(principal.actor, principal.toolset)


async def admit(call: Call, *, as_tool: bool = False) -> Admission:
    """Raises Throttled."""
    actor = call.principal.actor
    catalog = await catalog_for_async(actor)
    exposure = catalog.exposure(actor, call.principal.toolset)
    tool = call.name if as_tool and call.name in exposure.tools else ""
    permit = await permits.admit(catalog.tenant, actor.user_id, tool)
    if isinstance(permit, Limit):
        raise await _refusal(call, permit)
    return Admission(catalog, exposure, permit)


async def count_step(call: Call, admission: Admission, tool: str) -> None:
    """Each step of a plan counts as a call of its tool. Raises Throttled."""
    if limit := await permits.count(admission.catalog.tenant, call.principal.actor.user_id, tool):
        raise await _refusal(call, limit)


async def _refusal(call: Call, limit: Limit) -> Throttled:
    minute, second = divmod(int(time.time()), 60)
    if minute not in _audited:
        _audited.clear()
    if limit.key not in (audited := _audited.setdefault(minute, set())):
        audited.add(limit.key)
        await audit(call, CallOutcome("refused", None, {"limit": limit.name}, Action.LIMIT_REACHED))
    return Throttled(60 - second) if limit.per_minute else Throttled(1, "Too many calls are running at once.")

"""The change feed. Each process watches the database for its own listeners, so instances need nothing else to share.

A wake-up says only that something may have changed. The listener then looks, with its caller's rights of that moment.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from uuid import UUID

from channels.layers import InMemoryChannelLayer
from django.db import Error as DatabaseError
from django.db.models import Count, Max

from approvals.models import Approval
from foundation.concurrency.threads import in_database
from foundation.scope import all_tenants
from gateway.models import Operation
from tenants.models import Tenant

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_A_YEAR = 365 * 86400


class Feed:
    def __init__(self) -> None:
        # One wake-up that is waiting is as good as many, and the layer drops the rest.
        self._layer = InMemoryChannelLayer(capacity=1, expiry=_A_YEAR, group_expiry=_A_YEAR)
        self._listeners: Counter[str] = Counter()
        self._polling: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watch(
        self, tenant: str, operations: Collection[UUID] = (), *, approvals: bool = False
    ) -> AsyncIterator[Callable[[], Awaitable[Any]]]:
        """Yields a function that waits for the tenant's next edit, or the next step of an operation or approval."""
        groups = [f"tenant.{tenant}", *(f"operation.{operation}" for operation in operations)]
        groups += [f"approvals.{tenant}"] * approvals
        channel = await self._layer.new_channel()
        for group in groups:
            await self._layer.group_add(group, channel)
        self._listeners.update(groups)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            yield partial(self._layer.receive, channel)
        finally:
            self._listeners -= Counter(groups)
            for group in groups:
                await self._layer.group_discard(group, channel)
            self._layer.channels.pop(channel, None)

    async def _poll(self) -> None:
        known: dict[str, Any] = {}
        while self._listeners:
            try:
                now = await in_database(_marks, list(self._listeners))
            except DatabaseError as error:
                logger.warning("The change feed cannot use the database: %s", error)
            else:
                for group in (group for group, mark in now.items() if known.get(group) != mark):
                    await self._layer.group_send(group, {"type": "changed"})
                known = now
            await asyncio.sleep(_POLL_SECONDS)


def _marks(groups: list[str]) -> dict[str, Any]:
    def keys(prefix: str) -> list[str]:
        return [group.removeprefix(prefix) for group in groups if group.startswith(prefix)]

    tenants = Tenant.objects.filter(slug__in=keys("tenant.")).values_list("slug", "revision")
    with all_tenants():
        operations = list(Operation.objects.filter(pk__in=keys("operation.")).values_list("pk", "status", "updated_at"))
        waiting = Approval.objects.filter(tenant__in=keys("approvals."), status=Approval.Status.PENDING)
        steps = (Count("pk"), Count("decisions"), Max("created_at"))
        approvals = {slug: mark for slug, *mark in waiting.values_list("tenant").annotate(*steps)}
    marks: dict[str, Any] = {f"operation.{key}": mark for key, *mark in operations}
    marks |= {f"approvals.{slug}": approvals.get(slug, []) for slug in keys("approvals.")}
    return marks | {f"tenant.{slug}": revision for slug, revision in tenants}


feed = Feed()

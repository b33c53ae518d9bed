"""Ending sessions with MCP servers that nobody is using."""

import asyncio

from django.db.models import Exists, OuterRef
from django.utils import timezone

from catalog.models import Tool
from connectors.mcp import store
from connectors.models import SessionMessage, UpstreamSession
from foundation.concurrency.threads import wait_for
from foundation.scope import all_tenants, tenant_scope
from gateway.models import Operation

_AT_A_TIME = 50


def close_some() -> bool:
    """A session stays while its member has an open operation on that connection, which may rest on its state."""
    now = timezone.now()
    with all_tenants():
        SessionMessage.objects.filter(created_at__lt=now - store.IDLE_LIMIT).delete()
        tools = Tool.objects.filter(connection=OuterRef(OuterRef("connection"))).values("name")
        waiting = Operation.objects.filter(
            due_at__isnull=False, tenant=OuterRef("tenant"), actor=OuterRef("member__user"), tool__in=tools
        )
        idle = UpstreamSession.objects.filter(~Exists(waiting), token__isnull=False, used_at__lt=now - store.IDLE_LIMIT)
        rows = list(idle.select_related("connection__tenant")[:_AT_A_TIME])
    if rows:
        wait_for(_close(rows))
    return len(rows) == _AT_A_TIME


async def _close(rows: list[UpstreamSession]) -> None:
    from connectors.mcp import sessions

    async def close(row: UpstreamSession) -> None:
        with tenant_scope(row.tenant_id):
            await sessions.close(row)

    await asyncio.gather(*map(close, rows))

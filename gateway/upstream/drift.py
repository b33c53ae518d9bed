"""Noticing that an MCP server has changed a tool.

While a connection is in use, a worker compares the server's tools with their pins every 20 s. A call that finds no
recent comparison, as after a quiet spell, waits for one. So no call rests on a listing that is a minute old.
"""

import logging
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from approvals.notifications import announcements
from catalog.compiled import snapshots
from catalog.compiled.tools import CompiledTool
from catalog.imports import pins
from catalog.imports.offers import Offer
from connectors.models import Connection
from foundation.concurrency.batching import Batcher
from foundation.concurrency.threads import in_database
from foundation.net.origin import absolute
from foundation.problems import Refused
from foundation.scope import tenant_scope
from gateway.models import DriftCheck
from gateway.upstream import sources
from tenants.actors import Actor, find_actor

logger = logging.getLogger(__name__)

EVERY = timedelta(seconds=20)
RECENT = timedelta(seconds=40)
IN_USE_FOR = timedelta(minutes=10)
# How long this process trusts what it last read about a connection's holds.
_TRUSTED_SECONDS = 15
_trusted_until: dict[int, float] = {}


async def why_held(catalog: snapshots.Catalog, tool: CompiledTool, actor: Actor) -> str:
    """For a hold that this catalog may not know of yet. It covers the tool that reads the version too."""
    if not (tool.row.mcp or tool.versioning):
        return ""
    for row in (part.row for part in (tool, catalog.version_reader(tool)) if part):
        if row.mcp and row.connection and time.monotonic() > _trusted_until.get(row.connection.pk, 0):
            held = await _uses.submit((row.connection, actor), row.connection.pk)
            if why := snapshots.why_held(tool, held):
                return why
    return ""


async def _on_use(uses: list[tuple[Connection, Actor]]) -> list[set[tuple[int, str]]]:
    connection, actor = uses[-1]
    with tenant_scope(connection.tenant_id):
        if not await in_database(_note_use, connection, actor):
            await _check(connection, actor)
        held = await in_database(lambda: set(pins.held().values_list("connection", "source")))
    _trusted_until[connection.pk] = time.monotonic() + _TRUSTED_SECONDS
    return [held] * len(uses)


_uses = Batcher(_on_use)


def _note_use(connection: Connection, actor: Actor) -> bool:
    """True if it was checked recently."""
    now = timezone.now()
    use = {"member_id": actor.member_id, "used_at": now}
    row, _ = DriftCheck.objects.update_or_create(connection=connection, defaults=use)
    DriftCheck.objects.filter(pk=row.pk, due_at=None).update(due_at=now + EVERY)
    return row.checked_at is not None and now - row.checked_at < RECENT


def due() -> QuerySet[DriftCheck]:
    return DriftCheck.objects.filter(due_at__lte=timezone.now())


async def process_due(key: Any) -> None:
    def claim() -> tuple[Connection, Actor | None] | None:
        row, now = due().select_related("connection__tenant").filter(pk=key).first(), timezone.now()
        if row is None or not due().filter(pk=key).update(
            due_at=now + EVERY if now - row.used_at < IN_USE_FOR else None
        ):
            return None
        is_usable = row.connection.type == "mcp" and not row.connection.tenant.suspended
        return (row.connection, find_actor(pk=row.member_id)) if is_usable else None

    if claimed := await in_database(claim):
        await _check(*claimed)


async def _check(connection: Connection, actor: Actor | None) -> None:
    began = timezone.now()
    try:
        offers = await sources.offers_of(connection, actor, only_tools=True)
    except Refused as refusal:
        # It does not count as a check, so the next call that looks tries again.
        return logger.warning(
            "The tools of %s in %s could not be listed: %s", connection, connection.tenant_id, refusal
        )
    await in_database(compare, connection, offers)
    await in_database(DriftCheck.objects.filter(connection=connection).update, checked_at=began)
    return None


@transaction.atomic
def compare(connection: Connection, offers: Iterable[Offer]) -> None:
    """Hold what has changed, and tell the admins."""
    if newly := pins.compare(connection, offers):
        url = absolute(f"{reverse('held_tools')}?tenant={connection.tenant_id}")
        names = [tool.name for pin in newly for tool in pins.tools_of(pin)]
        body = render_to_string("email/tools_held.txt", {"connection": connection, "tools": names, "url": url})
        announcements.tell_admins(
            f"{connection} has changed {len(names)} tool{'s' * (len(names) != 1)}, now held", body
        )

"""Appending events to the chain. The writer locks the tenant's head, so they commit in order.

Events are hashed and sealed here, because the database must never see the key. `append` locks the head and then does
that. On PostgreSQL, calls first try a quicker way that holds no lock while a busy process finds time to answer: they
seal their events for the head that they last saw, and one statement stores them if that is still the head.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from audit import chain, keys
from audit.seals import End
from foundation.concurrency.threads import in_thread
from foundation.db import rows, sql
from foundation.db.rows import RowChange
from foundation.text.jsontext import JSON

_COLUMNS = (*chain.HEADER, "target_hash", "data", "result", "hash", "seal")
_NAMES = ", ".join(_COLUMNS)
# With `synchronous_commit = off`, a crash could forget that a write was sent. This lasts for one transaction, so it
# also works behind a pooler, and it leaves a stricter setting alone.
_DURABLY = (
    """CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
)
# The first try may only find out where the head is, and the second may lose to another process.
_TRIES = 3
# SQLite's writers poll for their turn. With one thread for all of a process's calls, these never have to.
_writers = ThreadPoolExecutor(1 if sql.is_sqlite() else 8, thread_name_prefix="audit")
_last_seen: dict[str, End] = {}


class Item(NamedTuple):
    """An event to append, and a change to a row that must commit with it."""

    draft: JSON
    change: RowChange | None = None

    @property
    def tenant(self) -> str:
        return str(self.draft["tenant"])

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        stored = self.change.values.values() if self.change else ()
        return (
            len(self.draft["data"]) + len(self.draft.get("result", "")) + sum(len(v) for v in stored if type(v) is str)
        )


def append(items: Sequence[Item]) -> list[bool]:
    """One tenant's items, inside the caller's transaction if there is one. Says which went in."""
    if not items:
        return []
    tenant, sealer, now = items[0].tenant, keys.sealer(), timezone.now()
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        # Every transaction takes existing rows first, then the head, and inserts after that.
        rows.lock([item.change for item in items if item.change])
        end = _lock_head(cursor, tenant)
        took = [item.change is None or item.change.make() for item in items]
        if drafts := [item.draft for item, is_in in zip(items, took, strict=True) if is_in]:
            events, end = sealer.extend(end, drafts, chain.timestamp(now))
            _insert(cursor, events, now)
            cursor.execute("UPDATE audit_head SET seq = %s, hash = %s, seal = %s WHERE tenant = %s", [*end, tenant])
    return took


async def append_in_turn(items: list[Item]) -> list[bool]:
    return await in_thread(_writers, append, items)


async def append_where_free(items: list[Item]) -> set[str]:
    """Append the items of each tenant whose rows are unlocked and as expected. Returns those tenants."""
    done: set[str] = set()
    waiting: defaultdict[str, list[Item]] = defaultdict(list)
    for item in () if sql.is_sqlite() else items:
        waiting[item.tenant].append(item)
    # A key that is taken, or one tenant's damaged chain. Each tenant then tries alone.
    with suppress(IntegrityError):
        for _ in range(_TRIES):
            if not waiting:
                break
            for tenant, is_in, *head in await _try(waiting):
                has_moved, _last_seen[tenant] = _last_seen.get(tenant) != End(*head), End(*head)
                if is_in:
                    done.add(tenant)
                if is_in or not has_moved:
                    del waiting[tenant]
    return done


async def _try(waiting: dict[str, list[Item]]) -> list[Any]:
    """For each tenant that has a head: its name, whether its items went in, and its head now."""
    sealer, at = await keys.sealer_async(), chain.timestamp(timezone.now())
    heads, events, changes = [], [], []
    for tenant, items in waiting.items():
        seen = _last_seen.get(tenant, End())
        sealed, end = sealer.extend(seen, [item.draft for item in items], at)
        own = [item.change for item in items if item.change]
        updates = sum(change.is_update for change in own)
        heads.append({"tenant": tenant, "seen": list(map(str, seen)), "updates": updates, **end._asdict()})
        events += sealed
        changes += own
    held, held_values = rows.holding(changes)
    made, made_values = rows.making(changes, only_in="SELECT tenant FROM free")
    statement = f"""WITH wanted AS (
            SELECT * FROM json_to_recordset(%s)
            AS (tenant text, seen text[], updates bigint, seq bigint, hash text, seal text)
        ), {held} free AS (
            SELECT wanted.* FROM audit_head AS head JOIN wanted USING (tenant)
            WHERE ARRAY[head.seq::text, head.hash::text, head.seal::text] = seen
              AND updates = (SELECT count(*) FROM held WHERE held.tenant_id = wanted.tenant)
            FOR UPDATE OF head SKIP LOCKED
        ), {made} moved AS (
            UPDATE audit_head AS head SET seq = free.seq, hash = free.hash, seal = free.seal
            FROM free WHERE head.tenant = free.tenant RETURNING {_DURABLY}
        ), added AS (
            INSERT INTO audit_event ({_NAMES}) SELECT {_NAMES} FROM json_populate_recordset(NULL::audit_event, %s)
            WHERE tenant IN (SELECT tenant FROM free)
        )
        SELECT tenant, (SELECT count(*) FROM moved) > 0 AND free.seq IS NOT NULL,
               coalesce(free.seq, head.seq), coalesce(free.hash, head.hash), coalesce(free.seal, head.seal)
        FROM wanted JOIN audit_head AS head USING (tenant) LEFT JOIN free USING (tenant)"""
    values = [sql.as_json(heads), *held_values, *made_values, sql.as_json(events)]
    return await sql.fetch(statement, values)


def _lock_head(cursor: Any, tenant: str) -> End:
    select = "SELECT seq, hash, seal {} FROM audit_head WHERE tenant = %s {}".format(
        *(("", "") if sql.is_sqlite() else (f", {_DURABLY}", "FOR UPDATE"))
    )
    cursor.execute(select, [tenant])
    if (head := cursor.fetchone()) is None:
        # The head was deleted. Its replacement has no seal, so the next append records the tampering.
        cursor.execute(
            """INSERT INTO audit_head (tenant, seq, hash, seal, purged, dropped)
            SELECT %s, coalesce(max(seq), 0), %s, '', 0, 0 FROM audit_event WHERE tenant = %s ON CONFLICT DO NOTHING""",
            [tenant, chain.GENESIS, tenant],
        )
        cursor.execute(select, [tenant])
        head = cursor.fetchone()
    return End(*head[:3])


def _insert(cursor: Any, events: list[JSON], now: Any) -> None:
    into = f"INSERT INTO audit_event ({_NAMES})"
    if sql.is_sqlite():
        [at] = sql.for_sqlite([now])
        values = [[at if name == "at" else event.get(name) for name in _COLUMNS] for event in events]
        cursor.executemany(f"{into} VALUES ({sql.marks(len(_COLUMNS))})", values)
    else:
        given = "json_populate_recordset(NULL::audit_event, %s)"
        cursor.execute(f"{into} SELECT {_NAMES} FROM {given}", [sql.as_json(events)])

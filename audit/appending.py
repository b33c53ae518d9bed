"""Giving events their places in the chain. The writer holds the tenant's head, so they commit in order.

PostgreSQL does it in one call of `audit_append`, so that no lock is held while a busy process finds time to answer.
SQLite has one writer in any case, and does it here.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from json.encoder import encode_basestring_ascii as quoted
from operator import itemgetter

from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from audit import chain
from foundation import sql
from foundation.jsontext import JSON
from foundation.threads import in_thread

# SQLite's writers poll for their turn. With one thread for all of a process's calls, these never have to.
_sqlite_writer = ThreadPoolExecutor(1, thread_name_prefix="sqlite")
_BEFORE = sorted(name for name in chain.HEADER if name < "prev")
_AFTER = sorted(name for name in chain.HEADER if name > "seq")
_BEFORE_TEXT = "{" + ",".join(f'"{name}":%s' for name in _BEFORE)
_AFTER_TEXT = ",".join(f'"{name}":%s' for name in _AFTER) + "}"
_before, _after = itemgetter(*_BEFORE), itemgetter(*_AFTER)


def append(drafts: Sequence[JSON]) -> None:
    """Inside the caller's transaction, if there is one."""
    if sql.is_sqlite():
        return _append_here(drafts)
    with connection.cursor() as cursor:
        cursor.execute("SELECT audit_append(%s, true)", [_for_postgresql(drafts)])
    return None


async def append_together(drafts: list[JSON], *, wait: bool) -> list[bool]:
    """In one commit, and say which went in. Unless told to wait, leave out each tenant whose head someone holds."""
    done = {draft["tenant"] for draft in drafts}
    try:
        if sql.is_sqlite():
            await in_thread(_sqlite_writer, _append_here, drafts)
        else:
            values, tenant = [_for_postgresql(drafts), wait], drafts[0]["tenant"] if wait else ""
            [(done,)] = await sql.fetch("SELECT audit_append(%s, %s)", values, prepare=True, waits_for=tenant)
    except IntegrityError:
        if wait:
            raise
        # One tenant's chain is damaged. Each tries again alone.
        done = set()
    return [draft["tenant"] in done for draft in drafts]


async def append_with_changes(pairs: list[tuple[JSON, sql.Change]]) -> list[bool]:
    """In one commit, make each change to an operation and, if it took, append its event."""
    if sql.is_sqlite():
        return await in_thread(_sqlite_writer, _change_here, pairs)
    changing, values = sql.making([change for _, change in pairs])
    statement = f"""WITH changed AS ({changing})
        SELECT array_agg(id::text), audit_append(json_agg(draft ORDER BY place), true)
        FROM ROWS FROM (json_array_elements(%s), unnest(%s::uuid[])) WITH ORDINALITY AS given(draft, id, place)
        JOIN changed USING (id)"""
    drafts, ids = _for_postgresql([draft for draft, _ in pairs]), sql.as_array(draft["operation"] for draft, _ in pairs)
    [(done, _)] = await sql.fetch(statement, [*values, drafts, ids], waits_for=pairs[0][0]["tenant"])
    return [draft["operation"] in (done or ()) for draft, _ in pairs]


def _for_postgresql(drafts: Sequence[JSON]) -> str:
    """Each with its canonical header on either side of `prev` and `seq`, which the database fills in."""
    at = chain.timestamp(timezone.now())
    events = [draft | {"at": at} for draft in drafts]
    for event in events:
        event["before"] = _BEFORE_TEXT % tuple(map(quoted, _before(event)))
        event["after"] = _AFTER_TEXT % tuple(map(quoted, _after(event)))
    return sql.as_json(events)


@transaction.atomic
def _change_here(pairs: list[tuple[JSON, sql.Change]]) -> list[bool]:
    took = [change.make() for _, change in pairs]
    _append_here([draft for (draft, _), done in zip(pairs, took, strict=True) if done])
    return took


def _append_here(drafts: Sequence[JSON]) -> None:
    if not drafts:
        return
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        now, tenants = timezone.now(), list({draft["tenant"] for draft in drafts})
        at, [stored_at] = chain.timestamp(now), sql.for_sqlite([now])
        cursor.execute(f"SELECT tenant, seq, hash FROM audit_head WHERE tenant IN ({sql.marks(len(tenants))})", tenants)
        heads = {tenant: (seq, hashed) for tenant, seq, hashed in cursor.fetchall()}
        events = []
        for draft in drafts:
            seq, previous = heads.get(draft["tenant"], (0, chain.GENESIS))
            event: JSON = draft | {"seq": seq + 1, "at": at, "prev": previous}
            event |= {"hash": chain.event_hash(event), "at": stored_at}
            heads[draft["tenant"]] = event["seq"], event["hash"]
            events.append(list(event.values()))
        cursor.executemany(f"INSERT INTO audit_event ({', '.join(event)}) VALUES ({sql.marks(len(event))})", events)
        cursor.executemany(
            """INSERT INTO audit_head (tenant, seq, hash, purged, dropped) VALUES (%s, %s, %s, 0, 0)
            ON CONFLICT (tenant) DO UPDATE SET seq = excluded.seq, hash = excluded.hash""",
            [(tenant, *head) for tenant, head in heads.items()],
        )

"""Many rows quickly: the database copies a few that the product wrote."""

from collections.abc import Iterable
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from audit import keys, log, search
from audit.actions import Action
from audit.models import Event, Head, SearchBlock
from foundation.db.sql import for_sqlite, is_sqlite, marks
from foundation.scope import current_tenant


def _insert(model: Any, changed: dict[str, str], source: str, values: list[Any]) -> None:
    """Each column comes from the row `original`, unless `changed` has an expression for it."""
    columns = [field.column for field in model._meta.concrete_fields if not field.db_returning]
    names = ", ".join(f'"{name}"' for name in columns)
    given = ", ".join(changed.get(name, f'original."{name}"') for name in columns)
    table = model._meta.db_table
    with transaction.atomic(), connection.cursor() as cursor:
        if not is_sqlite():
            # Checking each reference would take longer than the copying.
            cursor.execute("SET LOCAL session_replication_role = replica")
        cursor.execute(f"INSERT INTO {table} ({names}) SELECT {given} FROM {table} AS original {source}", values)


def copy_row(original: Any, columns: str, variants: Iterable[tuple[Any, ...]]) -> None:
    """One copy for each variant, which has its own values for these columns."""
    names, meta = columns.split(), original._meta
    variants = list(variants)
    listed = ", ".join(f'"{name}"' for name in names)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE variant AS SELECT {listed} FROM {meta.db_table} LIMIT 0")
        if is_sqlite():
            cursor.executemany(f"INSERT INTO variant VALUES ({marks(len(names))})", [*map(for_sqlite, variants)])
        else:
            with cursor.copy("COPY variant FROM STDIN") as copy:
                for variant in variants:
                    copy.write_row(variant)
        changed, key = {name: f'variant."{name}"' for name in names}, meta.pk.get_db_prep_value(original.pk, connection)
        _insert(type(original), changed, ", variant WHERE original.id = %s", [key])
        cursor.execute("DROP TABLE variant")


def repeat_log(events: int) -> None:
    """Repeat the log and its search index up to about this many events. It can then be read, but not verified."""
    tenant = current_tenant()
    log.record(*(log.Entry(Action.AUDIT_VERIFIED, log.SYSTEM) for _ in range(-Head.objects.get().seq % search.BLOCK)))
    while search.list_some():
        pass
    head = Head.objects.get()
    length, blocks, times = head.seq, head.seq // search.BLOCK, round(events / head.seq)
    for turn in range(1, times):
        seq, second = f"original.seq + {turn * length}", f"'{timezone.now():%Y-%m-%d %H:%M:%S}'"
        at = (
            f"{second} || printf('.%%06d', {seq})"
            if is_sqlite()
            else f"{second}::timestamptz + ({seq}) * interval '1 us'"
        )
        _insert(
            Event, {"seq": seq, "at": at}, "WHERE tenant = %s AND seq <= %s ORDER BY original.seq", [tenant, length]
        )
        number = f"original.number + {turn * blocks}"
        _insert(SearchBlock, {"number": number}, "WHERE tenant = %s AND number < %s", [tenant, blocks])
    Head.objects.update(**keys.sealer().end(tenant, times * length, head.hash)._asdict())

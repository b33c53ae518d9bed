"""Paging by position, which costs the same on the last page as on the first."""

from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

# The time and the primary key of the last row seen.
Position = tuple[datetime, Any]


def newest_first(rows: QuerySet[Any], field: str, *, after: Position | None = None) -> QuerySet[Any]:
    rows = rows.order_by(f"-{field}", "-pk")
    if after is None:
        return rows
    moment, key = after
    return rows.filter(Q(**{f"{field}__lt": moment}) | Q(pk__lt=key), **{f"{field}__lte": moment})

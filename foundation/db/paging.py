"""Paging by position, which costs the same on the last page as on the first."""

from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet


def newest_first(rows: QuerySet[Any], field: str, *, after: tuple[datetime, Any] | None = None) -> QuerySet[Any]:
    """`after` is the time and the primary key of the last row seen."""
    rows = rows.order_by(f"-{field}", "-pk")
    if after is None:
        return rows
    moment, key = after
    return rows.filter(Q(**{f"{field}__lt": moment}) | Q(pk__lt=key), **{f"{field}__lte": moment})

"""Reading many events, whose data can be a megabyte each, in little memory."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from django.db.models import QuerySet

from audit.models import Event
from foundation.db import sizes
from foundation.scope import tenant_scope

T = TypeVar("T")


def between(after: int, last: int) -> QuerySet[Event]:
    return Event.objects.filter(seq__gt=after, seq__lte=last).order_by("seq")


def batch_end(after: int, last: int, *, erasing: bool = False) -> int:
    """How far towards `last` one batch of the events that follow `after` may go."""
    columns, most = (("data", "result"), sizes.MOST_ERASED) if erasing else (("data",), None)
    numbers, is_cut = sizes.first_batch(between(after, last), columns, key="seq", most=most)
    return int(numbers[-1]) if is_cut else last


def with_data(keys: Sequence[int]) -> Iterator[list[Event]]:
    """The events that have these primary keys, in that order."""
    return sizes.batches(Event.objects.all(), keys, ("data",))


def in_scope(pieces: Iterator[T], tenant: str) -> Iterator[T]:
    """For a download, each piece of which may be asked for on another thread."""
    while True:
        with tenant_scope(tenant):
            piece = next(pieces, None)
        if piece is None:
            return
        yield piece

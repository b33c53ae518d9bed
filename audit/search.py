"""Finding events by part of a value.

The worker lists the distinct words of each block of events, so a search reads far less than the log itself, and a call
pays nothing for it. Events that are not listed yet are read directly.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Count, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from audit.models import Event, Head, SearchBlock
from foundation.scope import all_tenants, current_tenant, tenant_scope

BLOCK = 1000
# Of each event's data, only this much is searched.
_MOST_CHARACTERS = 2000
_LABELS = ("action", "actor", "client", "subject", "target", "operation", "outcome")
_DATA = ("arguments", "effect", "requester", "comment", "reason", "detail", "loosenings", "after", "before")
# An event's data can be large.
_EVENTS_AT_A_TIME = 200
_MOST_BLOCKS_AT_A_TIME = 256
_BLOCKS_READ_AT_A_TIME = 16


def words_in(text: str) -> list[str]:
    return text.casefold().replace("\0", " ").replace('"', " ").split()


def matching(words: Sequence[str], first: int, last: int, *, newest_first: bool) -> Iterator[list[int]]:
    """The numbers of the events from `first` to `last` that hold each of these words or parts of words, in batches."""
    numbers = range(_block_of(first), _block_of(last) + 1)[:: -1 if newest_first else 1]
    size = 4
    while numbers:
        some, numbers, size = numbers[:size], numbers[size:], min(size * 4, _MOST_BLOCKS_AT_A_TIME)
        stored = SearchBlock.objects.filter(number__range=(min(some), max(some)))
        with_words = stored.filter(*(GreaterThan(StrIndex("words", Value(word)), 0) for word in words))
        unlisted = set(some) - set(stored.values_list("number", flat=True))
        candidates = sorted({*unlisted, *with_words.values_list("number", flat=True)}, reverse=newest_first)
        for start in range(0, len(candidates), _BLOCKS_READ_AT_A_TIME):
            batch = candidates[start : start + _BLOCKS_READ_AT_A_TIME]
            blocks = {block.number: block for block in SearchBlock.objects.filter(number__in=batch)}
            for number in batch:
                holders = _holders(blocks.get(number) or _listed(number), words)
                if found := [seq for seq in holders if first <= seq <= last]:
                    yield sorted(found, reverse=newest_first)


def _holders(block: SearchBlock, words: Sequence[str]) -> Iterator[int]:
    places = block.places.split("\n")
    each = [set(" ".join(places[line] for line in _lines_with(word, block.words)).split()) for word in words]
    return (block.number * BLOCK + 1 + int(place) for place in set.intersection(*each))


def _lines_with(word: str, text: str) -> Iterator[int]:
    line = start = 0
    while (at := text.find(word, start)) >= 0:
        line += text.count("\n", start, at)
        yield line
        start = at + len(word)


def _block_of(seq: int) -> int:
    return (max(seq, 1) - 1) // BLOCK


def _listed(number: int) -> SearchBlock:
    places: defaultdict[str, list[str]] = defaultdict(list)
    start = number * BLOCK + 1
    for first in range(start, start + BLOCK, _EVENTS_AT_A_TIME):
        events = Event.objects.filter(seq__gte=first, seq__lt=first + _EVENTS_AT_A_TIME)
        for seq, data, *labels in events.values_list("seq", "data", *_LABELS):
            text = _text_in([data[key] for key in _DATA if key in data]) if isinstance(data, dict) else ""
            place = str(seq - start)
            for word in set(words_in(" ".join([*labels, text[:_MOST_CHARACTERS]]))):
                places[word].append(place)
    words = "\n".join(places).encode(errors="replace").decode()
    lines = "\n".join(map(" ".join, places.values()))
    return SearchBlock(tenant=current_tenant(), number=number, words=words, places=lines)


def _text_in(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_text_in, value.values() if isinstance(value, dict) else value))
    return "" if value is None or isinstance(value, bool) else str(value)[:_MOST_CHARACTERS]


def list_some() -> bool:
    """List the newest whole block that the tenant in scope lacks. False if there is none."""
    end, dropped = Head.objects.values_list("seq", "dropped").first() or (0, 0)
    missing = set(range(end // BLOCK)) - set(SearchBlock.objects.values_list("number", flat=True))
    if not missing:
        return False
    block = _listed(max(missing))
    with transaction.atomic():
        # If a purge has gone on meanwhile, the block may hold what was erased.
        if Head.objects.select_for_update().get().dropped == dropped:
            SearchBlock.objects.bulk_create([block], ignore_conflicts=True)
    return True


def list_everywhere() -> bool:
    with all_tenants():
        listed = dict(SearchBlock.objects.values_list("tenant").annotate(Count("pk")))
        ends = list(Head.objects.filter(seq__gte=BLOCK).values_list("tenant", "seq"))
    behind = [tenant for tenant, end in ends if listed.get(tenant, 0) < end // BLOCK]
    more = False
    for tenant in behind:
        with tenant_scope(tenant):
            more |= list_some()
    return more


def forget(first: int, last: int) -> None:
    """These events were purged. The worker lists what is left of them again."""
    SearchBlock.objects.filter(number__range=(_block_of(first), _block_of(last))).delete()

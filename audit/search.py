"""Finding events by part of a value.

The worker lists the distinct words of each block of events, so a search reads far less than the log itself, and a call
pays nothing for it. Events that are not listed yet are read directly.

A block keeps its common words apart, with bitmaps. These are small and tell whether such words meet in one event, so
the rest of a block is loaded only if they might.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from django.db import transaction
from django.db.models import BooleanField, Count, ExpressionWrapper, Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from audit import reading
from audit.models import Head, SearchBlock
from foundation.scope import all_tenants, current_tenant, tenant_scope

BLOCK = 1000
# Of each event's data, only this much is searched.
_MOST_CHARACTERS = 2000
_LABELS = ("action", "actor", "client", "subject", "target", "operation", "outcome")
_DATA = ("arguments", "effect", "requester", "comment", "reason", "detail", "loosenings", "after", "before")
# A word is common in a block if so many of its events have it.
_COMMON = 10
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
        unlisted = set(some) - set(stored.values_list("number", flat=True))
        settled, unsettled = _by_common_words(stored, words)
        candidates = sorted({*unlisted, *settled, *unsettled}, reverse=newest_first)
        for start in range(0, len(candidates), _BLOCKS_READ_AT_A_TIME):
            batch = candidates[start : start + _BLOCKS_READ_AT_A_TIME]
            blocks = {block.number: block for block in SearchBlock.objects.filter(number__in=unsettled & {*batch})}
            for number in batch:
                holders = settled.get(number) or _holders(blocks.get(number) or _listed(number), words)
                if found := [seq for seq in _numbers_in(holders, number) if first <= seq <= last]:
                    yield sorted(found, reverse=newest_first)


def _by_common_words(blocks: QuerySet[SearchBlock], words: Sequence[str]) -> tuple[dict[int, int], set[int]]:
    """The blocks whose matches this settles, each with a bitmap of them, and those whose other words must be read."""
    with_all = blocks.filter(*(_has("common", word) | _has("words", word) for word in words))
    among_others = [ExpressionWrapper(_has("words", word), BooleanField()) for word in words]
    settled, unsettled = {}, set()
    for number, common, bitmaps, *is_among_others in with_all.values_list("number", "common", "bitmaps", *among_others):
        known = [word for word, is_open in zip(words, is_among_others, strict=True) if not is_open]
        possible = reduce(and_, (_common_holders(word, common, bitmaps) for word in known), -1)
        if possible and any(is_among_others):
            unsettled.add(number)
        elif possible:
            settled[number] = possible
    return settled, unsettled


def _has(column: str, word: str) -> Q:
    return Q(GreaterThan(StrIndex(column, Value(word)), 0))


def _holders(block: SearchBlock, words: Sequence[str]) -> int:
    """As a bitmap."""
    places, found = block.places.split("\n"), -1
    for word in words:
        others = " ".join(places[line] for line in _lines_with(word, block.words)).split()
        found &= _bitmap_of(others) | _common_holders(word, block.common, block.bitmaps)
    return found


def _common_holders(word: str, common: str, bitmaps: bytes | memoryview) -> int:
    size = _bitmap_size()
    own = (bitmaps[line * size : (line + 1) * size] for line in _lines_with(word, common))
    return reduce(or_, map(int.from_bytes, own), 0)


def _bitmap_size() -> int:
    return (BLOCK + 7) // 8


def _bitmap_of(places: Sequence[str]) -> int:
    return sum(1 << int(place) for place in set(places))


def _numbers_in(bitmap: int, block: int) -> Iterator[int]:
    while bitmap:
        place = bitmap.bit_length() - 1
        bitmap ^= 1 << place
        yield block * BLOCK + 1 + place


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
    read = before = number * BLOCK
    while read < before + BLOCK:
        after, read = read, reading.batch_end(read, min(read + _EVENTS_AT_A_TIME, before + BLOCK))
        for seq, data, *labels in reading.between(after, read).values_list("seq", "data", *_LABELS):
            text = _text_in([data[key] for key in _DATA if key in data]) if isinstance(data, dict) else ""
            place = str(seq - before - 1)
            for word in set(words_in(" ".join([*labels, text[:_MOST_CHARACTERS]]))):
                places[word].append(place)
    common = {word: places.pop(word) for word in list(places) if len(places[word]) >= _COMMON}
    return SearchBlock(
        tenant=current_tenant(),
        number=number,
        words=_as_lines(places),
        places="\n".join(map(" ".join, places.values())),
        common=_as_lines(common),
        bitmaps=b"".join(_bitmap_of(holders).to_bytes(_bitmap_size()) for holders in common.values()),
    )


def _as_lines(words: Iterable[str]) -> str:
    return "\n".join(words).encode(errors="replace").decode()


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

"""Reading a tenant's tools for its catalog, in little time and memory."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from django.db import connection
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from catalog.models import ITEM_KEYS, Runbook, Tool, Toolset
from foundation.text.jsontext import JSON

_SCHEMAS = ("input_schema", "output_schema")
_ROWS_AT_A_TIME = 200
# Parsed JSON takes about this many bytes for each of its characters.
_BYTES_PER_CHARACTER = 5
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Schemas:
    """Imported tools repeat the same arguments by the hundred, so equal ones are parsed once and shared.

    Nothing may change a schema of a catalog in place.
    """

    def __init__(self) -> None:
        self._parts: dict[bytes, Any] = {}
        # An estimate of the memory that they take.
        self.size = 0

    def rows_of(self, query: QuerySet[Tool]) -> Iterator[Tool]:
        texts = {f"{name}_text": Cast(name, TextField()) for name in _SCHEMAS}
        rows = query.defer(*_SCHEMAS).annotate(**texts)
        # Outside a transaction, a cursor on the server would not work through a pooler.
        for row in rows.iterator(_ROWS_AT_A_TIME) if connection.in_atomic_block else rows:
            for name in _SCHEMAS:
                setattr(row, name, self.parse(vars(row).pop(f"{name}_text")))
            yield row

    def parse(self, text: str | None) -> Any:
        if text is None:
            return None
        try:
            members = _members(text)
            return {
                key: self._properties(raw) if key == "properties" else self._part(raw) for key, raw in members.items()
            }
        except msgspec.DecodeError:
            return self._part(text.encode())

    def _properties(self, raw: msgspec.Raw) -> Any:
        return {name: self._part(part) for name, part in _members(raw).items()}

    def _part(self, raw: msgspec.Raw | bytes) -> Any:
        if (text := bytes(raw)) not in self._parts:
            self._parts[text] = json.loads(text)
            self.size += len(text) * _BYTES_PER_CHARACTER
        return self._parts[text]


def tool_rows(schemas: Schemas, runbooks: Iterable[Runbook], only: Collection[str] | None) -> list[Tool]:
    """Each with its runbook and its readers. With `only`: those tools, and the reads that supply their versions."""
    query = Tool.objects.all()
    if only is not None:
        wanted = Q(name__in=only) | Q(pk__in=query.filter(name__in=only).values("version_reader"))
        query = query.filter(wanted).select_related("preview_reader")
    rows: dict[int | None, Tool] = {row.pk: row for row in schemas.rows_of(query)}
    runbooks_by_id: dict[int | None, Runbook] = {runbook.pk: runbook for runbook in runbooks}
    for row in rows.values():
        row.runbook, row.version_reader = runbooks_by_id.get(row.runbook_id), rows.get(row.version_reader_id)
        if only is None:
            row.preview_reader = rows.get(row.preview_reader_id)
    return list(rows.values())


def toolset_contents() -> dict[str, JSON]:
    """As `Toolset.contents` gives them, with `search`, and with no row made for an item."""
    toolsets: dict[str, JSON] = {
        row.name: {"groups": row.group_names, "search": row.search, **{section: [] for section in ITEM_KEYS}}
        for row in Toolset.objects.prefetch_related("groups")
    }
    for section, key in ITEM_KEYS.items():
        pairs = Toolset.objects.filter(**{f"{section}__isnull": False}).values_list("name", f"{section}__{key}")
        for name, item in sorted(pairs):
            if name in toolsets:
                toolsets[name][section].append(item)
    return toolsets

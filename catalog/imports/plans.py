"""What an import would do: each offer against what the tenant has, keeping the admin's edits."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import TextField
from django.db.models.functions import Cast

from catalog.compiled.compatibility import SAFE_ARGUMENT
from catalog.compiled.rows import Schemas
from catalog.editing.kinds import PROMPTS, RUNBOOKS, TOOLS
from catalog.editing.kinds.base import Kind
from catalog.editing.kinds.imported import DERIVED, fitted
from catalog.imports import names, upstream
from catalog.imports.merging import updated
from catalog.imports.offers import Offer, short_name
from catalog.models import BUILT_IN_TOOLS, ImportedItem
from connectors.http.mapping import PLACEHOLDER
from connectors.models import Connection
from foundation.problems import Invalid
from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON, same

KINDS: dict[str, Kind[Any, Any]] = {kind.name: kind for kind in (TOOLS, RUNBOOKS, PROMPTS)}
# Beside the item's own keys, an import's record has its notes, and an MCP tool's schema and hints as they were listed.
NOTES, LISTED = "notes", "listed"
# A tool's keys that refer to its arguments by name.
_NAME_ARGUMENTS = {"rules", "sensitive", "fixed", "ask", "version", "preview"}


@dataclass(frozen=True)
class Step:
    # new, changed, unchanged, gone, unknown, skipped, or waiting for review
    action: str
    kind: str
    source: str
    key: str = ""
    # The item now and after the step, and what the source offered, which the next import is compared with.
    before: JSON | None = None
    after: JSON | None = None
    offered: JSON | None = None
    version: int = 0
    # Keys that the source changed but that stay, because an admin edited them.
    kept: list[str] = field(default_factory=list)
    reason: str = ""
    # What was dropped, loosened or changed. An unchanged item has only those that were not shown before.
    notes: list[str] = field(default_factory=list)
    version_note: str = ""
    # Whether it was saved without the version that the preview showed.
    lacks_version: bool = False
    # Whether applying it put it into a toolset.
    is_published: bool = False

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, *filter(None, [self.version_note])]

    @property
    def reader(self) -> str:
        """The tool that its suggested version is read with."""
        return str((self.after or {})["version"]["tool"]) if self.version_note else ""

    @property
    def differs(self) -> bool:
        """Whether the source is not as it was imported. A skipped step with a key is an item that cannot follow it."""
        return self.action in ("new", "changed", "gone") or bool(self.kept or (self.key and not self.can_apply))

    def unless_changed(self, reason: str) -> "Step":
        """The same step, except that a change is held back."""
        return replace(self, action="held", reason=reason) if self.action == "changed" else self

    @property
    def can_apply(self) -> bool:
        return self.action in ("new", "changed", "unchanged")

    @property
    def suggests_read(self) -> bool:
        """The source says that it changes nothing. That counts only once an admin publishes it."""
        after = self.after or {}
        return after.get("annotations", {}).get("readOnlyHint") is True and after.get("kind") != "read"

    def __str__(self) -> str:
        label = f"{self.action} {self.kind} {self.key or self.source}"
        origin = f" ({self.source})" if self.key not in ("", self.source) else ""
        notes = self.reason or (self.kept and f"kept the admin's {', '.join(self.kept)}")
        return f"{label}{origin}: {notes}" if notes else label + origin


def plan(connection: Connection, offers: Iterable[Offer], *, refresh: bool = True) -> list[Step]:
    """Without `refresh`, an item stays as an earlier release imported it, unless its source has changed."""
    imported = ImportedItem.objects.filter(connection=connection).defer("document")
    # As text until each is needed, which takes a fifth of the memory.
    records = {(r.kind, r.source): r for r in imported.annotate(text=Cast("document", TextField()))}
    rows = {name: {kind.key_of(row): row for row in _rows(kind, connection)} for name, kind in KINDS.items()}
    unique = list({(o.kind, _label(o.source)): replace(o, source=_label(o.source)) for o in offers}.values())
    wanted = Counter((offer.kind, offer.document.get("name")) for offer in unique)
    taken = {(record.kind, record.key) for record in records.values()}
    gone = records.keys() - {(offer.kind, offer.source) for offer in unique}
    by_shape = {
        _shape(r.source): r.key for r in map(records.__getitem__, gone) if r.kind == "tool" and r.key in rows["tool"]
    }
    steps = []
    for offer in unique:
        record = records.pop((offer.kind, offer.source), None)
        known = record.key if record else None
        if offer.skipped:
            key = known if known in rows[offer.kind] else None
            steps.append(Step("skipped", offer.kind, offer.source, key or "", reason=visible(offer.skipped)))
            continue
        if not record and offer.kind == "tool" and (twin := by_shape.get(_shape(offer.source))):
            reason = f"{twin} already makes this request, under other argument names; delete it and import again"
            steps.append(Step("skipped", offer.kind, offer.source, reason=reason))
            continue
        clashes = wanted[offer.kind, offer.document.get("name")] > 1
        key = next(
            (
                k
                for k in _keys(connection, offer, known, clashes, rows[offer.kind])
                if _may_take(connection, offer, rows[offer.kind].get(k), is_known=k == known)
                and (k == known or (offer.kind, k) not in taken)
            ),
            None,
        )
        taken.add((offer.kind, key or ""))
        row, base = rows[offer.kind].get(key or ""), json.loads(record.text) if record else {}
        steps.append(_step(connection, offer, key, row, base, refresh=refresh))
    keys = {step.source: step.key for step in steps if step.can_apply and step.kind == "tool"}
    steps = [_with_version(s, o.version, keys) if o.version else s for s, o in zip(steps, unique, strict=True)]
    failed = {offer.failed_listing for offer in unique}
    return steps + [_missing(record, failed) for record in records.values() if record.key in rows[record.kind]]


def _rows(kind: Kind[Any, Any], connection: Connection) -> list[Any]:
    """Of an item on another connection, it matters only that its name is taken."""
    own = kind.rows().filter(connection=connection)
    if kind is TOOLS:
        unused = ("version_reader__input_schema", "version_reader__output_schema", "runbook__text")
        own = Schemas().rows_of(own.defer(*unused))  # type: ignore[assignment]
    return [*own, *kind.model.objects.exclude(connection=connection).only(kind.key, "connection")]


def _missing(record: ImportedItem, failed_listings: set[str]) -> Step:
    resources = "resourceTemplates" if "{" in record.source else "resources"
    if (resources if record.kind == "runbook" else f"{record.kind}s") in failed_listings:
        action, reason = "unknown", "its listing failed, so it was not compared and stays as it is"
    else:
        action, reason = "gone", "the source no longer has it; delete it if you agree"
    return Step(action, record.kind, record.source, record.key, reason=reason)


def _shape(source: str) -> str:
    """A second tool for the same request would not have the first one's rules."""
    return PLACEHOLDER.sub("{}", source)


def _label(source: str) -> str:
    return shorten(visible(source), 500)


def _keys(connection: Connection, offer: Offer, known: str | None, clashes: bool, rows: JSON) -> list[str]:
    """The names to try, in order. Two offers that want one name both get a suffix, so their order does not matter."""
    if offer.kind == "runbook":
        return [offer.document["uri"]]
    name, prefixed = offer.document["name"], f"{connection.name}_{offer.full_name}"
    plain = [short_name(name, offer.source)] if clashes else [name, names.fit(prefixed)]
    # A bundle may hold the tool under the name that an earlier release gave it.
    earlier = [key for key in [short_name(offer.full_name)] if key in rows and not clashes]
    candidates = [known, *earlier, *plain, short_name(prefixed, f"{connection.name} {offer.source}")]
    return [key for key in candidates if key and key not in BUILT_IN_TOOLS]


def _may_take(connection: Connection, offer: Offer, row: Any, *, is_known: bool) -> bool:
    """An item that was not imported, such as one from a bundle, is adopted only if it is this same operation."""
    if row is None or row.connection_id != connection.pk:
        return row is None
    return is_known or _address(KINDS[offer.kind].document(row)) == _address(offer.document)


def _address(document: JSON) -> tuple[Any, ...]:
    http = document.get("http", {})
    return document.get("mcp"), http.get("method"), http.get("path")


def _moved_arguments(old: JSON, new: JSON) -> list[str]:
    """Arguments that keep their name but would now set something else at the service."""
    was, now = (
        {argument: (to["in"], to.get("name")) for argument, to in d.get("http", {}).get("parameters", {}).items()}
        for d in (old, new)
    )
    return [argument for argument in was if now.get(argument, was[argument]) != was[argument]]


def _step(connection: Connection, offer: Offer, key: str | None, row: Any, base: JSON, *, refresh: bool) -> Step:
    """`base` is the record of the last import, if there was one."""
    kind = KINDS[offer.kind]
    if key is None:
        return Step("skipped", offer.kind, offer.source, reason="another item already has this name or URI")
    before = kind.document(row) if row else None
    try:
        document = offer.document | {kind.key: key, "connection": connection.name}
        document, notes = _with_known_names(offer, document, before) if before else (document, offer.notes)
        offered = kind.spec.parse(document).document()
    except Invalid as error:
        return Step("skipped", offer.kind, offer.source, key if row else "", reason=visible(str(error.problems[0])))
    shown = [shorten(visible(note), 1000) for note in notes]
    # Parsing copied the schema, and the offer's own shares its parts with other offers.
    offered |= {key: document[key] for key in ("input_schema", "output_schema") if key in offered}
    record = offered | {NOTES: shown} | ({LISTED: offer.listed} if offer.listed is not None else {})
    step = Step("new", offer.kind, offer.source, key, before, fitted(offered, offered), record, notes=shown)
    if before is None:
        return step
    if (moved := _moved_arguments(base or before, offered)) and not _NAME_ARGUMENTS.isdisjoint(before):
        reason = f"{', '.join(moved)} would set something else, which the tool's settings do not expect"
        return Step("skipped", offer.kind, offer.source, key, reason=f"{reason}; delete the tool and import it again")
    after, kept = updated(before, base, offered)
    if is_same := same(after, before):
        shown = [note for note in shown if note not in base.get(NOTES, ())]
    step = replace(step, action="unchanged" if is_same else "changed", after=after, version=row.version)
    if not _is_only_imported_differently(base, offered, offer.listed):
        return replace(step, kept=kept, notes=shown)
    if refresh or step.action == "unchanged":
        return replace(step, notes=shown, reason="an earlier release imported it differently" * (after != before))
    reason = "an earlier release imported it differently; --accept imports it anew"
    return replace(step, action="unchanged", after=before, offered=base, reason=reason, notes=[])


def _with_known_names(offer: Offer, document: JSON, before: JSON) -> tuple[JSON, Sequence[str]]:
    """An MCP tool's arguments keep their names. One that hosts refuse changes only if no setting can depend on it."""
    if offer.listed is None:
        return document, offer.notes
    known = upstream.names_in(before)
    if _NAME_ARGUMENTS.isdisjoint(before):
        known = {theirs: ours for theirs, ours in known.items() if SAFE_ARGUMENT.fullmatch(ours)}
    usual, usual_notes = upstream.conversion(offer.source, document.get("title", ""), offer.listed, {})
    keys, notes = upstream.conversion(offer.source, document.get("title", ""), offer.listed, known)
    rest = {key: value for key, value in document.items() if key not in usual}
    return rest | keys, [*notes, *(note for note in offer.notes if note not in usual_notes)]


def _is_only_imported_differently(base: JSON, offered: JSON, listed: JSON | None) -> bool:
    """Whether the source is as it was when a release that kept no notes imported it. Then it has not changed."""
    if not base or NOTES in base:
        return False
    was, now = (
        {key: value for key, value in document.items() if key not in (*DERIVED, "mcp_arguments", "sensitive")}
        for document in (base, offered | (listed or {}))
    )
    return same(was, now)


def _with_version(step: Step, version: JSON, keys: dict[str, str]) -> Step:
    """Only a new tool gets it. From then on it is the admin's, and no import adds, changes or removes it."""
    reader = keys.get(_label(version["tool"]))
    if reader is None or step.after is None or step.action != "new":
        return step
    note = f"If {reader} is imported too, this runs only if "
    if version.get("from") == "request":
        note += "that reply is the same as when it was requested. If the reply changes by itself, set `version.select`."
    else:
        note += "the object exists and has the version that the caller read."
    note += f" Signalbox sends the version as {version['send_as']}." if "send_as" in version else ""
    after = step.after | {"version": version | {"tool": reader}}
    return replace(step, after=fitted(after, after), version_note=note)

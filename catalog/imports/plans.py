"""What an import would do: each offer against what the tenant has, keeping the admin's edits."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from catalog.editing.kinds import PROMPTS, RUNBOOKS, TOOLS
from catalog.editing.kinds.base import Kind
from catalog.imports.offers import Offer, short_name
from catalog.models import BUILT_IN_TOOLS, ImportedItem
from connectors.models import Connection
from foundation.problems import Invalid
from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON, same

KINDS: dict[str, Kind[Any, Any]] = {kind.name: kind for kind in (TOOLS, RUNBOOKS, PROMPTS)}


@dataclass(frozen=True)
class Step:
    # new, changed, unchanged, gone or skipped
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


def plan(connection: Connection, offers: Iterable[Offer]) -> list[Step]:
    records = {(record.kind, record.source): record for record in ImportedItem.objects.filter(connection=connection)}
    rows = {name: {kind.key_of(row): row for row in kind.rows()} for name, kind in KINDS.items()}
    unique = list(
        {
            (o.kind, source): Offer(o.kind, source, o.document, o.skipped)
            for o in offers
            for source in [_label(o.source)]
        }.values()
    )
    wanted = Counter((offer.kind, offer.document.get("name")) for offer in unique)
    taken = {(record.kind, record.key) for record in records.values()}
    steps = []
    for offer in unique:
        record = records.pop((offer.kind, offer.source), None)
        if offer.skipped:
            steps.append(Step("skipped", offer.kind, offer.source, reason=visible(offer.skipped)))
            continue
        clashes = wanted[offer.kind, offer.document.get("name")] > 1
        known = record.key if record else None
        key = next(
            (
                k
                for k in _keys(connection, offer, known, clashes)
                if _may_take(connection, offer, rows[offer.kind].get(k), is_known=k == known)
                and (k == known or (offer.kind, k) not in taken)
            ),
            None,
        )
        taken.add((offer.kind, key or ""))
        steps.append(_step(connection, offer, key, rows[offer.kind].get(key or ""), record))
    gone = (record for record in records.values() if record.key in rows[record.kind])
    return steps + [
        Step("gone", r.kind, r.source, r.key, reason="the source no longer has it; delete it if you agree")
        for r in gone
    ]


def _label(source: str) -> str:
    return shorten(visible(source), 500)


def _keys(connection: Connection, offer: Offer, known: str | None, clashes: bool) -> list[str]:
    """The names to try, in order. Two offers that want one name both get a suffix, so their order does not matter."""
    if offer.kind == "runbook":
        return [offer.document["uri"]]
    name = offer.document["name"]
    prefixed = f"{connection.name}_{name}"
    plain = [short_name(name, offer.source)] if clashes else [name, short_name(prefixed)]
    candidates = [known, *plain, short_name(prefixed, f"{connection.name} {offer.source}")]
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


def _step(connection: Connection, offer: Offer, key: str | None, row: Any, record: ImportedItem | None) -> Step:
    kind = KINDS[offer.kind]
    if key is None:
        return Step("skipped", offer.kind, offer.source, reason="another item already has this name or URI")
    try:
        offered = kind.spec.parse(offer.document | {kind.key: key, "connection": connection.name}).document()
    except Invalid as error:
        return Step("skipped", offer.kind, offer.source, reason=visible(str(error.problems[0])))
    if row is None:
        return Step("new", offer.kind, offer.source, key, None, offered, offered)
    before = kind.document(row)
    base = record.document if record else before
    if (moved := _moved_arguments(base, offered)) and not {"rules", "sensitive"}.isdisjoint(before):
        reason = f"{', '.join(moved)} would set something else, which its rules and masking do not expect"
        return Step("skipped", offer.kind, offer.source, key, reason=f"{reason}; delete the tool and import it again")
    after, kept = merge(before, record.document if record else {}, offered)
    if is_less_safe(before, after):
        after["kind"] = "write"
    return Step(
        "unchanged" if same(after, before) else "changed",
        offer.kind,
        offer.source,
        key,
        before,
        after,
        offered,
        row.version,
        kept,
    )


def is_less_safe(before: JSON, after: JSON) -> bool:
    """Whether a tool's hints no longer say that it changes nothing. Some SDKs set both hints by default."""
    was, now = before.get("annotations", {}), after.get("annotations", {})
    lost = was.get("readOnlyHint") and not now.get("readOnlyHint")
    return bool(lost or (now.get("destructiveHint") and not was.get("destructiveHint")))


_ABSENT: Any = object()


def _same(one: Any, other: Any) -> bool:
    return one is other if _ABSENT in (one, other) else same(one, other)


def merge(ours: JSON, base: JSON, theirs: JSON, path: str = "") -> tuple[JSON, list[str]]:
    """A three-way merge. Where both sides changed a value, the admin's stays."""
    merged, kept = {}, []
    for key in {**ours, **theirs}:
        mine, old, new = (document.get(key, _ABSENT) for document in (ours, base, theirs))
        value = new if _same(mine, old) else mine
        if not (_same(mine, old) or _same(new, old) or _same(new, mine)):
            if isinstance(mine, dict) and isinstance(new, dict):
                value, inner = merge(mine, old if isinstance(old, dict) else {}, new, f"{path}{key}.")
                kept += inner
            else:
                kept.append(f"{path}{key}")
        if value is not _ABSENT:
            merged[key] = value
    return merged, kept

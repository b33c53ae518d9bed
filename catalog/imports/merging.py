"""Taking a source's change into an item, without undoing what an admin has edited."""

from typing import Any

from catalog.editing.kinds.imported import fitted
from foundation.text.jsontext import JSON, same

_ABSENT: Any = object()


def updated(ours: JSON, base: JSON, theirs: JSON, *, as_write: bool = False) -> tuple[JSON, list[str]]:
    """The item after the change from `base` to `theirs`, and the keys where the admin's value stays."""
    draft = merge(ours, base, theirs)[0]
    kind = {"kind": "write"} if as_write or is_less_safe(ours, draft) else {}
    merged, kept = merge(ours, fitted(base, ours), fitted(theirs, draft | kind))
    if kind:
        merged.pop("output_schema", None)
    return merged | kind, kept


def is_less_safe(before: JSON, after: JSON) -> bool:
    """Whether a tool's hints no longer say that it changes nothing. Some SDKs set both hints by default."""
    was, now = before.get("annotations", {}), after.get("annotations", {})
    lost = was.get("readOnlyHint") and not now.get("readOnlyHint")
    return bool(lost or (now.get("destructiveHint") and not was.get("destructiveHint")))


def _same(one: Any, other: Any) -> bool:
    return one is other or (one is not _ABSENT and other is not _ABSENT and same(one, other))


def merge(ours: JSON, base: JSON, theirs: JSON, path: str = "") -> tuple[JSON, list[str]]:
    """A three-way merge. Where both sides changed a value, the admin's stays."""
    merged, kept = {}, []
    for key in {**ours, **theirs}:
        mine, old, new = (document.get(key, _ABSENT) for document in (ours, base, theirs))
        value = new if (is_unedited := _same(mine, old)) else mine
        if not (is_unedited or _same(new, old) or _same(new, mine)):
            if isinstance(mine, dict) and isinstance(new, dict):
                value, inner = merge(mine, old if isinstance(old, dict) else {}, new, f"{path}{key}.")
                kept += inner
            else:
                kept.append(f"{path}{key}")
        if value is not _ABSENT:
            merged[key] = value
    return merged, kept

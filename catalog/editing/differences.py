from collections.abc import Iterable
from typing import Any

from catalog.editing.changes import Change
from catalog.formats import yamltext
from foundation.text.diffs import diff_lines
from foundation.text.jsontext import JSON, pretty


def changed_lines(before: JSON | None, after: JSON | None) -> list[tuple[str, str]]:
    """A diff of two documents, as (kind of line, text)."""
    # Writing YAML is slow, and a diff of a large document is read for its lines alone.
    write = yamltext.dump if len(pretty([before, after])) < 50_000 else _quickly
    old, new = (write(document).rstrip("\n").split("\n") if document else [] for document in (before, after))
    return diff_lines(old, new)


def _quickly(document: JSON) -> str:
    return pretty(document).replace("\\n", "\\n\n")


def with_diffs(changes: Iterable[Change]) -> list[tuple[Change, Any]]:
    return [(change, changed_lines(change.before, change.after)) for change in changes]

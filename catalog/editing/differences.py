import difflib
from itertools import takewhile

from catalog.formats import yamltext
from foundation.text.jsontext import JSON, pretty

_MAX_LINES = 3000
_CONTEXT = 2


def changed_lines(before: JSON | None, after: JSON | None) -> list[tuple[str, str]]:
    """A diff of two documents, as (kind of line, text)."""
    # Writing YAML is slow, and a diff of a large document is read for its lines alone.
    write = yamltext.dump if len(pretty([before, after])) < 50_000 else _quickly
    old, new = (write(document).rstrip("\n").split("\n") if document else [] for document in (before, after))
    old, new = _without_common_start(old, new)
    old, new = (lines[::-1] for lines in _without_common_start(old[::-1], new[::-1]))
    kinds = {"+": "added", "-": "removed", "@": "gap"}
    if max(len(old), len(new)) > _MAX_LINES:
        # Aligning lines takes quadratic time.
        lines = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[3:]
    return [(kinds.get(line[0], "same"), "…" if line[0] == "@" else line) for line in lines]


def _quickly(document: JSON) -> str:
    return pretty(document).replace("\\n", "\\n\n")


def _without_common_start(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    same = max(0, len(list(takewhile(bool, map(str.__eq__, old, new)))) - _CONTEXT)
    return old[same:], new[same:]

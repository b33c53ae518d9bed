"""The difference between two texts, for a person to read."""

import difflib
from itertools import takewhile

_MAX_LINES = 3000
_CONTEXT = 2


def diff_lines(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    """As (kind of line, text). The kinds are added, removed, same and gap."""
    old, new = _without_common_start(old, new)
    old, new = (lines[::-1] for lines in _without_common_start(old[::-1], new[::-1]))
    kinds = {"+": "added", "-": "removed", "@": "gap"}
    if max(len(old), len(new)) > _MAX_LINES:
        # Aligning lines takes quadratic time.
        lines = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    else:
        lines = list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[3:]
    return [(kinds.get(line[0], "same"), "…" if line[0] == "@" else line) for line in lines]


def _without_common_start(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    same = max(0, len(list(takewhile(bool, map(str.__eq__, old, new)))) - _CONTEXT)
    return old[same:], new[same:]

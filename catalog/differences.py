import difflib

from catalog import yamltext
from foundation.jsontext import JSON, pretty

_MAX_LINES = 3000


def changed_lines(before: JSON | None, after: JSON | None) -> list[tuple[str, str]]:
    """A diff of two documents, as (kind of line, text)."""
    # Writing YAML is slow, and a diff of a large document is read for its lines alone.
    write = yamltext.dump if len(pretty([before, after])) < 50_000 else pretty
    old, new = (write(document).splitlines() if document else [] for document in (before, after))
    kinds = {"+": "added", "-": "removed", "@": "gap"}
    if max(len(old), len(new)) > _MAX_LINES:
        # Aligning lines takes quadratic time. Without it, each line that came or went is still shown.
        was, now = set(old), set(new)
        lines = [*(f"-{line}" for line in old if line not in now), *(f"+{line}" for line in new if line not in was)]
    else:
        lines = list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]
    return [(kinds.get(line[0], "same"), "…" if line[0] == "@" else line) for line in lines]

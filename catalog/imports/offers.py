"""What a source offers, whichever sort of source it is."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON

# The longest name that every common host accepts, once it has added its own prefix.
MAX_NAME = 40


@dataclass(frozen=True)
class Offer:
    kind: str
    # What the source calls it, such as `GET /pets`. It ties the item to its source from one import to the next.
    source: str
    document: JSON = field(default_factory=dict)
    # Why it cannot be served, if it cannot.
    skipped: str = ""
    # What was dropped, loosened or changed, each as a sentence.
    notes: tuple[str, ...] = ()
    # Its name before that was shortened.
    full_name: str = ""
    # A suggested `version`, with the source of the read in place of the tool's name.
    version: JSON | None = None
    # An MCP tool's schema and hints as the server has them. These are what is pinned.
    listed: JSON | None = None
    # Set if this offer stands for a whole listing that could not be read.
    failed_listing: str = ""


def short_name(wanted: str, source: str = "") -> str:
    """Letters, digits and underscores. With a `source`, or if too long, it ends in a hash that keeps it apart."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", unicodedata.normalize("NFKC", wanted)).strip("_") or "unnamed"
    if len(name) <= MAX_NAME and not source:
        return name
    return f"{name[: MAX_NAME - 7].rstrip('_')}_{hashlib.sha256((source or wanted).encode()).hexdigest()[:6]}"


def prose(value: object, limit: int) -> str:
    """A source's words for models and admins, with nothing hidden in them."""
    return (
        shorten(visible(value.replace("\r\n", "\n").replace("\u00a0", " ").strip()[: limit + 1], keep="\n\t"), limit)
        if isinstance(value, str)
        else ""
    )


def listed(items: Sequence[str], most: int = 5) -> str:
    """For a note."""
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(shorten(item, 80) for item in items[:most]) + more


def without_blanks(document: JSON) -> JSON:
    return {key: value for key, value in document.items() if value not in (None, "", [], {})}

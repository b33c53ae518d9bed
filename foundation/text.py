"""Making untrusted text safe to show and to store."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

MASK = "[masked]"

# Other characters that draw nothing: fillers, the grapheme joiner, variation selectors, the empty Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_NOT_PLAIN = re.compile(r"[^\x20-\x7e]")
_SHORTEST_SECRET = 3


def visible(text: str, *, keep: str = "") -> str:
    """Spell out control, bidirectional and invisible characters, as in `⟦U+202E⟧`."""

    if text.isascii() and text.isprintable():
        return text

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
        return f"⟦U+{ord(character):04X}⟧" if hidden and character not in keep else character

    return _NOT_PLAIN.sub(spell, text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _spellings(secrets: Collection[str]) -> list[str]:
    """Each secret as it is, and as it would stand inside JSON text or a URL. The longest come first."""
    found = {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET
        for spelling in (secret, quote(secret, safe=""), json.dumps(secret, ensure_ascii=False)[1:-1])
    }
    return sorted(found, key=len, reverse=True)


def scrub(value: Any, secrets: Collection[str]) -> Any:
    """A JSON value with each secret masked, for services that echo what they were sent."""
    if not secrets:
        return value
    if isinstance(value, dict):
        return {scrub(key, secrets): scrub(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub(item, secrets) for item in value]
    if isinstance(value, str):
        for spelling in _spellings(secrets):
            value = value.replace(spelling, MASK)
        return value
    is_secret_number = type(value) in (int, float) and str(value) in secrets and len(str(value)) >= _SHORTEST_SECRET
    return MASK if is_secret_number else value

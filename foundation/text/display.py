"""Making untrusted text safe to show and to store."""

import re
import unicodedata

# Other characters that draw nothing: fillers, the grapheme joiner, variation selectors, the empty Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_NOT_PLAIN = re.compile(r"[^\x20-\x7e]")


def visible(text: str, *, keep: str = "") -> str:
    """Spell out control, bidirectional and invisible characters, as in `⟦U+202E⟧`."""

    if text.isascii() and text.isprintable():
        return text

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
        return f"⟦U+{ord(character):04X}⟧" if hidden and character not in keep else character

    return _NOT_PLAIN.sub(spell, text)


def sentence(text: str) -> str:
    """With a full stop at its end, so that another sentence can follow."""
    return text if not text or text.rstrip().endswith((".", "!", "?")) else f"{text.rstrip()}."


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"

"""Making untrusted text safe to show and to store."""

import re
import unicodedata

# Other characters that draw nothing: fillers, the grapheme joiner, variation selectors, the empty Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
# The flags of England, Scotland and Wales are spelled in tag characters, which can otherwise smuggle any text.
_FLAGS = ("\U0001f3f4" + "".join(chr(0xE0000 + ord(c)) for c in f"gb{part}\x7f") for part in ("eng", "sct", "wls"))
_NOT_PLAIN = re.compile("|".join([*_FLAGS, r"[^\x20-\x7e]"]))
_PRESENTATIONS = "\ufe0e\ufe0f"


def visible(text: str, *, keep: str = "") -> str:
    """Spell out control, bidirectional and invisible characters, as in `⟦U+202E⟧`."""

    if text.isascii() and text.isprintable():
        return text

    def spell(match: re.Match[str]) -> str:
        character = match[0][0]
        hidden = unicodedata.category(character)[0] in "CZ" or _BLANK.match(character)
        is_ordinary = not hidden or character in keep or len(match[0]) > 1 or _is_ordinary(text, match.start())
        return match[0] if is_ordinary else f"⟦U+{ord(character):04X}⟧"

    return _NOT_PLAIN.sub(spell, text)


def _is_ordinary(text: str, index: int) -> bool:
    """Whether a character that draws nothing stands where emoji or a script need it, and so can hide no message."""
    before, character, after = text[max(index - 2, 0) : index].rjust(2), text[index], text[index + 1 : index + 2] or " "
    if character in _PRESENTATIONS:
        return _is_symbol(before[1]) or (before[1] in "#*0123456789" and after == "\u20e3")
    if character in "\u200c\u200d" and _is_joining(before[1]) and _is_joining(after):
        return True
    if character == "\u200d":
        return _is_symbol(before[0] if before[1] in _PRESENTATIONS else before[1]) and _is_symbol(after)
    return character == "\u3000"


def _is_symbol(character: str) -> bool:
    is_sign = (
        unicodedata.category(character)[0] == "S"
        or character in "\u203c\u2049\u2139\u3030\u303d"
        or "\U0001f000" <= character <= "\U0001faff"
    )
    return is_sign and not (character.isascii() or _BLANK.match(character))


def _is_joining(character: str) -> bool:
    """A letter of Arabic script, or of a script of India or Sri Lanka."""
    return "\u0600" <= character <= "\u0dff" and unicodedata.category(character)[0] in "LM"


def sentence(text: str) -> str:
    """With a full stop at its end, so that another sentence can follow."""
    return text if not text or text.rstrip().endswith((".", "!", "?")) else f"{text.rstrip()}."


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

"""Durations as people write them: 500ms, 30s, 15m, 1h30m, 7d."""

import re
from datetime import timedelta
from functools import lru_cache

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,6}(?:\.\d+)?) ?(ms|s|m|h|d) ?"


@lru_cache(maxsize=256)
def parse_duration(text: str) -> timedelta:
    if len(text) > 20 or not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError("write a duration with its unit, such as 30s, 15m, 1h or 2d")
    return timedelta(seconds=sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text)))

"""RE2 over bytes, whose time is linear in the length of the text."""

from collections.abc import Callable, Iterable
from typing import Any

import re2


def _options() -> Any:
    options = re2.Options()
    options.encoding, options.log_errors = re2.Options.Encoding.LATIN1, False
    return options


def compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


def any_of(patterns: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """One pass that tells which of the patterns occur."""
    finder = re2.Set.SearchSet(_options())
    for pattern in patterns:
        finder.Add(pattern.encode())
    finder.Compile()
    return finder.Match  # type: ignore[no-any-return]

"""CSV that a spreadsheet opens as text."""

import csv
import io
import json
import re
from collections.abc import Iterable

_FORMULA = re.compile(r"\s*[=+\-@]")
# Where the comma is the decimal sign, a spreadsheet starts a new cell at a semicolon, even inside quotes.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@])')


def heading(columns: Iterable[str]) -> str:
    # Without the byte order mark, Excel would not read the file as UTF-8.
    return "\ufeff" + lines([columns])


def lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace").decode()


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", text)
    return f"'{text}" if _FORMULA.match(text) else text

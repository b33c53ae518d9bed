"""Searching a long text inside the database, so that only what matches is loaded."""

from typing import Any

from django.db.models import BooleanField, Func, TextField, Value


class _OfColumnAndWord(Func):
    """The forms for SQLite and PostgreSQL, in which `{text}` stands for the column and `%s` for the word."""

    forms: dict[str, str]

    def __init__(self, column: str, word: str) -> None:
        super().__init__(column, Value(word))

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        (text, _none), (_mark, word) = map(compiler.compile, self.get_source_expressions())
        form = self.forms[connection.vendor]
        return form.format(text=text), [*word] * form.count("%s")


class Has(_OfColumnAndWord):
    output_field = BooleanField()
    forms = {
        "sqlite": "(instr({text}, %s) > 0)",
        # `strpos` would count the characters before the match, which takes longer than finding it.
        "postgresql": "(octet_length(split_part({text}, %s, 1)) < octet_length({text}))",
    }


class LinesWith(_OfColumnAndWord):
    """Enough of the text to hold each match of the word, and the rest of its line."""

    output_field = TextField()
    forms = {
        "sqlite": "{text}",
        "postgresql": """(SELECT string_agg(%s || split_part(piece, chr(10), 1), chr(10))
            FROM (SELECT string_to_table({text}, %s) AS piece OFFSET 1) AS pieces)""",
    }

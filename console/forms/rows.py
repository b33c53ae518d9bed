"""A field that edits a list or a mapping as rows of small controls.

Each row remembers which stored row it shows, and only the cells that were changed are written over it. So whatever a
row has no cell for is kept.
"""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from django import forms
from django.forms.utils import pretty_name
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from foundation.problems import FieldPath
from foundation.text.jsontext import JSON

Choices = list[tuple[str, str]]
# By the name of another control, the values that it must have. ANY is for all but the empty one.
Conditions = Mapping[str, Sequence[str]]
ANY = "*"
# What a page holds: for each row its id, and the text of each cell. A stored row's id is its number.
Typed = list[tuple[str, dict[str, str]]]
_MOST_ROWS = 1000


def holds(conditions: Conditions, state: Callable[[str], str]) -> bool:
    return all(state(name) in values or (ANY in values and state(name)) for name, values in conditions.items())


def value_at(document: Any, place: FieldPath) -> Any:
    for step in place:
        document = document.get(step) if isinstance(document, dict) else None
    return document


def set_at(document: JSON, place: Sequence[Any], value: Any) -> None:
    """None removes the key, and any mapping that this leaves empty."""
    first, *rest = place
    if rest:
        inner = document[first] if isinstance(document.get(first), dict) else {}
        set_at(inner, rest, value)
        value = inner or None
    if value is None:
        document.pop(first, None)
    else:
        document[first] = value


@dataclass(frozen=True)
class Cell:
    # Its key in the row, with dots for a nested one.
    name: str
    label: str
    kind: Literal["text", "long", "lines", "number", "check", "select"] = "text"
    # The options of a select, or the suggestions for a text.
    choices: Choices | Callable[[], Choices] | None = None
    hint: str = ""
    shown_if: Conditions | None = None
    is_wide: bool = False
    is_required: bool = False

    @property
    def place(self) -> tuple[str, ...]:
        return tuple(self.name.split("."))

    def text_in(self, row: JSON) -> str:
        value = value_at(row, self.place)
        if self.kind == "check":
            return "on" if value else ""
        items = value if self.kind == "lines" and isinstance(value, list) else [] if value is None else [value]
        return _lines("\n".join(item if isinstance(item, str) else json.dumps(item) for item in items))

    def read(self, text: str) -> Any:
        """None for an empty cell. Raises ValueError."""
        if not text.strip():
            return None
        match self.kind:
            case "check":
                return True
            case "lines":
                return [line.strip() for line in text.splitlines() if line.strip()]
            case "number" if not text.strip().isdecimal():
                raise ValueError("write a whole number")
            case "number":
                return int(text)
        return text if self.kind == "long" else text.strip()


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _RowsWidget(forms.Widget):
    use_fieldset = True
    field: "Rows"

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Typed:
        return [
            (key, {cell.name: _lines(data.get(f"{name}-{key}-{cell.name}", "")) for cell in self.field.cells})
            for key in dict.fromkeys(data.getlist(f"{name}-row"))
        ]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        field = self.field
        options = {cell.name: cell.choices() if callable(cell.choices) else cell.choices for cell in field.cells}

        def described(key: str, texts: dict[str, str], cell: Cell) -> JSON:
            text, known = texts.get(cell.name, ""), options[cell.name] or []
            return {
                "cell": cell,
                "name": f"{name}-{key}-{cell.name}",
                "text": text,
                "is_long": cell.kind in ("long", "lines") or "\n" in text,
                "options": known if text in dict(known) or not text else [*known, (text, text)],
                "shown_if": cell.shown_if and json.dumps({f"{name}-{key}-{k}": v for k, v in cell.shown_if.items()}),
                "is_wrong": (key, cell.name) in field.wrong,
            }

        *rows, blank = [(key, [described(key, texts, c) for c in field.cells]) for key, texts in (*value, ("NEW", {}))]
        lists = {cell.name: options[cell.name] for cell in field.cells if cell.choices and cell.kind == "text"}
        context = {"name": name, "field": field, "rows": rows, "blank": blank, "lists": lists}
        more = {"label": field.label or pretty_name(name), "shown_if": self.attrs.get("data-shown-if")}
        return render_to_string("console/forms/rows.html", context | more)


class Rows(forms.Field):
    """For a list of mappings. A subclass gives another shape its rows."""

    widget: Any = _RowsWidget
    # The cell that names a row, if the rows are a mapping's entries.
    key = ""

    def __init__(self, noun: str, *cells: Cell, is_ordered: bool = False, required: bool = False, **more: Any) -> None:
        super().__init__(required=required, **more)
        self.noun, self.cells, self.is_ordered = noun, cells, is_ordered
        self.stored: Any = None
        self.wrong: set[tuple[str, str]] = set()
        self._rows: list[tuple[str, JSON]] = []

    def __deepcopy__(self, memo: Any) -> "Rows":
        field: Rows = super().__deepcopy__(memo)
        field.widget.field, field.wrong = field, set()
        return field

    def rows_in(self, value: Any) -> list[JSON]:
        return list(value)

    def value_of(self, rows: list[JSON]) -> Any:
        return rows

    def finish(self, row: JSON, was: JSON) -> JSON:
        """For what depends on several cells. A ValueError is shown at the row."""
        return row

    def _typed(self) -> Typed:
        rows = enumerate(self.rows_in(self.stored) if self.stored else ())
        return [(str(number), {cell.name: cell.text_in(row) for cell in self.cells}) for number, row in rows]

    def prepare_value(self, value: Any) -> Typed:
        return self._typed() if value is None else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(data != self._typed())

    def clean(self, value: Typed) -> Any:
        if len(value) > max(_MOST_ROWS, len(self._typed())):
            raise forms.ValidationError(f"There can be {_MOST_ROWS:,} rows at most.")
        stored = {str(number): row for number, row in enumerate(self.rows_in(self.stored) if self.stored else ())}
        typed = [(key, texts) for key, texts in value if key in stored or not self._is_blank(texts)]
        self._rows = [(key, {}) for key, _ in typed]
        for number, (key, texts) in enumerate(typed):
            self._rows[number] = key, self._row(number, texts, copy.deepcopy(stored.get(key, {})))
        names = [row.get(self.key) for _, row in self._rows]
        for number, name in enumerate(names if self.key else ()):
            if name in names[:number]:
                raise forms.ValidationError(self._blame(number, self.key, f"{name} is listed twice"))
        if self.required and not self._rows:
            raise forms.ValidationError(f"Add at least one {self.noun}.")
        return self.value_of([row for _, row in self._rows])

    def _is_blank(self, texts: dict[str, str]) -> bool:
        """A row that was added and not filled in. With `is_ordered`, its choices alone can say all that it has to."""
        return not any(texts[cell.name].strip() for cell in self.cells if self.is_ordered or cell.kind != "select")

    def _row(self, number: int, texts: dict[str, str], row: JSON) -> JSON:
        was = copy.deepcopy(row)
        texts = {c.name: texts[c.name] if holds(c.shown_if or {}, texts.__getitem__) else "" for c in self.cells}
        changed, name = {cell.name for cell in self.cells if texts[cell.name] != cell.text_in(row)}, ""
        try:
            for cell in self.cells:
                name = cell.name
                if cell.is_required and not texts[name].strip():
                    raise ValueError("this is required")
                if name in changed:
                    set_at(row, cell.place, cell.read(texts[name]))
            name = ""
            return self.finish(row, was)
        except ValueError as error:
            raise forms.ValidationError(self._blame(number, name, str(error))) from None

    def _blame(self, number: int, name: str, message: str) -> str:
        self.wrong.add((self._rows[number][0], name))
        label = "".join(f", {cell.label}" for cell in self.cells if cell.name == name)
        return f"{self.noun.capitalize()} {number + 1}{label}: {message}."

    def at(self, place: FieldPath, message: str) -> str | None:
        """A problem at this place inside the value, in the form's words. It marks the cell."""
        names = [row.get(self.key) if self.key else number for number, (_, row) in enumerate(self._rows)]
        if not place or place[0] not in names:
            return None
        inside = ".".join(map(str, place[1:]))
        cell = next((cell.name for cell in self.cells if f"{cell.name}.".startswith(f"{inside}.")), "")
        return self._blame(names.index(place[0]), cell if len(self.cells) > 1 else self.cells[0].name, message)

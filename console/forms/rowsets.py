"""The rows that several forms share, and the shapes of value that rows can stand for."""

import json
from typing import Any

from console.forms.fields import choices, names_of
from console.forms.rows import Cell, Choices, Conditions, Rows, value_at
from foundation.problems import FieldPath
from foundation.text import jsontext
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Group

_TYPES = {
    "string": "Text",
    "integer": "Whole number",
    "number": "Number",
    "boolean": "True or false",
    "array": "List",
    "object": "Object",
    "": "Anything",
}
_ACTIONS = {"approve": "Ask approvers", "allow": "Allow", "confirm": "Ask the requester to confirm", "deny": "Deny"}


def name_cell(label: str = "Name", **more: Any) -> Cell:
    return Cell("key", label, is_required=True, **more)


class Values(Rows):
    """A list of texts."""

    def __init__(self, noun: str, heading: str, *, hint: str = "", suggestions: Any = None, **more: Any) -> None:
        super().__init__(noun, Cell("value", heading, choices=suggestions, hint=hint, is_wide=True), **more)

    def rows_in(self, value: Any) -> list[JSON]:
        return [{"value": item} for item in value]

    def value_of(self, rows: list[JSON]) -> Any:
        return [row["value"] for row in rows if row]


class Entries(Rows):
    """A mapping of names to mappings."""

    key = "key"

    def rows_in(self, value: Any) -> list[JSON]:
        return [entry | {"key": name} for name, entry in value.items()]

    def value_of(self, rows: list[JSON]) -> Any:
        return {row["key"]: {k: v for k, v in row.items() if k != "key"} for row in rows}


class Pairs(Rows):
    """A mapping of names to what one cell holds."""

    key = "key"

    def rows_in(self, value: Any) -> list[JSON]:
        return [{"key": name, "value": item} for name, item in value.items()]

    def value_of(self, rows: list[JSON]) -> Any:
        return {row["key"]: row.get("value", [] if self.cells[-1].kind == "lines" else "") for row in rows}


class ArgumentValues(Pairs):
    """A mapping of arguments to values of any type. A text is sent as it is typed."""

    def __init__(self, *, hint: str, **more: Any) -> None:
        kind = Cell("as", "As", "select", [("", "Text"), ("json", "Number, true, false or JSON")])
        super().__init__("argument", name_cell(), kind, Cell("value", "Value", "long", hint=hint), **more)

    def rows_in(self, value: Any) -> list[JSON]:
        return [
            {"key": name} | ({"value": item} if isinstance(item, str) else {"as": "json", "value": json.dumps(item)})
            for name, item in value.items()
        ]

    def finish(self, row: JSON, was: JSON) -> JSON:
        return row | {"value": _json(row.get("value", ""))} if row.get("as") else row


class Mappings(Rows):
    """A mapping of an identity provider's groups to lists of names, with a row for each name."""

    def __init__(self, cell: Cell, **more: Any) -> None:
        super().__init__("mapping", name_cell("Their group"), cell, **more)

    def rows_in(self, value: Any) -> list[JSON]:
        return [{"key": theirs, "value": ours} for theirs, names in value.items() for ours in names or [None]]

    def value_of(self, rows: list[JSON]) -> Any:
        mapping: dict[str, list[str]] = {}
        for row in rows:
            mapping.setdefault(row["key"], []).extend(filter(None, [row.get("value")]))
        return mapping


class Headers(Pairs):
    """A stored secret is a mapping with nothing in it."""

    def __init__(self, **more: Any) -> None:
        value = Cell("value", "Value", hint="Empty keeps a stored secret", is_wide=True)
        super().__init__("header", name_cell(), value, Cell("is_secret", "Secret", "check"), **more)

    def rows_in(self, value: Any) -> list[JSON]:
        return [
            {"key": name, "value": item.get("secret"), "is_secret": True}
            if isinstance(item, dict)
            else {"key": name, "value": item}
            for name, item in value.items()
        ]

    def value_of(self, rows: list[JSON]) -> Any:
        secrets = {row["key"]: {"secret": row["value"]} if row.get("value") else {} for row in rows}
        return {row["key"]: secrets[row["key"]] if row.get("is_secret") else row.get("value") or "" for row in rows}


class Arguments(Rows):
    """The properties of a JSON Schema. Its other keywords, and theirs, stay as they are."""

    key = "key"

    def __init__(self, **more: Any) -> None:
        super().__init__(
            "argument",
            name_cell(),
            Cell("schema.type", "Type", "select", list(_TYPES.items())),
            Cell("is_required", "Required", "check"),
            Cell("schema.description", "Description", "long", is_wide=True),
            Cell("schema.enum", "Only these values", "lines", hint="One on each line"),
            **more,
        )

    def rows_in(self, value: Any) -> list[JSON]:
        required = value.get("required", ())
        return [{"key": k, "is_required": k in required, "schema": v} for k, v in value.get("properties", {}).items()]

    def finish(self, row: JSON, was: JSON) -> JSON:
        """A value that is still listed keeps its type, and an empty text, which no line can show, stays."""
        schema = row.setdefault("schema", {})
        if schema == was.get("schema") or not isinstance(schema, dict) or "enum" not in schema:
            return row
        old = value_at(was, ("schema", "enum")) or []
        is_same_type = schema.get("type") == value_at(was, ("schema", "type"))
        if is_same_type and schema["enum"] == old:
            return row
        known = {_line(item): item for item in old} if is_same_type else {}
        is_text = "string" in schema["type"] if "type" in schema else not old or any(isinstance(i, str) for i in old)
        lines = [*map(_line, schema["enum"]), *[""] * ("" in known)]
        schema["enum"] = [known[line] if line in known else line if is_text else _json(line) for line in lines]
        return row

    def value_of(self, rows: list[JSON]) -> Any:
        schema, wanted = dict(self.stored or {"type": "object"}), [r["key"] for r in rows if r.get("is_required")]
        kept = [
            name for name in schema.get("required", ()) if name in wanted or name not in schema.get("properties", ())
        ]
        parts = {"properties": {row["key"]: row["schema"] for row in rows}, "required": [*dict.fromkeys(kept + wanted)]}
        return {key: value for key, value in (schema | parts).items() if value or key not in parts}

    def at(self, place: FieldPath, message: str) -> str | None:
        return (
            super().at((place[1], "schema", *place[2:3]), message)
            if place[:1] == ("properties",) and place[1:]
            else None
        )


def _line(value: Any) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value)


def _json(text: str) -> Any:
    try:
        return jsontext.parse(text)
    except ValueError:
        raise ValueError(f"“{text}” is not a number, true, false or JSON") from None


def _groups(nobody: str) -> Any:
    def options() -> Choices:
        return [("", nobody), *names_of(Group, "name", EVERYONE)()]

    return options


def rules(**more: Any) -> Rows:
    approves: Conditions = {"then": ["approve"]}
    waits: Conditions = {"then": ["approve", "confirm"]}
    return Rows(
        "rule",
        Cell("when", "When", "long", hint='Always. Or a condition: args.name == "sandbox"', is_wide=True),
        Cell("then", "Then", "select", list(_ACTIONS.items())),
        Cell("approvers", "Approvers", "select", _groups("The connection's owner, or anyone"), shown_if=approves),
        Cell("quorum", "How many", "number", hint="1", shown_if=approves),
        Cell("expires", "Expires after", hint="1h", shown_if=waits),
        Cell("break_glass", "Who may break the glass", "select", _groups("Nobody"), shown_if=approves),
        Cell("escalate.to", "Escalate to", "select", _groups("Nobody"), shown_if=approves),
        Cell("escalate.after", "Escalate after", hint="15m", shown_if={**approves, "escalate.to": ["*"]}),
        Cell("require_reason", "Needs a reason", "check", shown_if=waits),
        Cell("message", "Message to the caller", is_wide=True),
        is_ordered=True,
        help_text="The first that matches decides.",
        **more,
    )


def questions() -> Rows:
    return Entries(
        "question",
        name_cell(),
        Cell("message", "Question", is_wide=True),
        Cell("arguments", "Arguments", "lines", hint="One on each line"),
        label="Ask the user",
        help_text="For arguments that a call leaves out.",
    )


def suggestions(help_text: str) -> Rows:
    values = Cell("value", "Values", "lines", hint="One on each line", is_wide=True)
    return Pairs("argument", name_cell(), values, label="Suggestions", help_text=help_text)


def placements() -> Rows:
    places = {
        "query": "Query",
        "header": "Header",
        "path": "Path",
        "body": "Field of the body",
        "payload": "Whole body",
    }
    styles = choices("", "simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "deepObject", "json")
    return Entries(
        "placement",
        name_cell("Argument"),
        Cell("in", "Goes into", "select", list(places.items())),
        Cell("name", "Its name there"),
        Cell("at", "Or a nested place", hint="/spec/replicas", shown_if={"in": ["body"]}),
        Cell("style", "Style", "select", styles),
        Cell("slashes", "May hold slashes", "check", shown_if={"in": ["path"]}),
        label="Where arguments go",
        help_text="Only for those that do not go to their usual place.",
    )

"""An imported write's target and effect: what it does, and to what, in words that an approver can read."""

import re
from collections.abc import Collection, Iterator

from jsonpointer import JsonPointer

from catalog.editing.kinds.imported import clause
from connectors.http.mapping import PLACEHOLDER
from foundation.text.jsontext import JSON

VERSION_FIELDS = ("etag", "_etag", "_rev", "sha", "lock_version", "resource_version", "row_version", "version")
# Only the arguments that a call gives are shown.
_MOST_SHOWN = 40
_LONGEST_ACTION = 80
_SECRET = re.compile(
    r"(^|_)(pass(word|wd|phrase|code)?|pwd|secret|token|credential|jwt|otp|totp|pin|cvv|cvc|ssn|cookie|signature|dsn"
    r"|auth|authorization|bearer|kubeconfig|webhook_ur[li]|session_id|connection_(string|ur[li])|(card|account)_number"
    r"|(api|access|secret|private|auth|app|routing|integration|license|signing|encryption|client)_?key)s?($|_)"
    r"|password|secret|token$|(mfa|2fa|verification|security|recovery|backup)_code"
    r"|(database|db|redis|postgres|mysql|mongo|mongodb|amqp|broker|proxy)_ur[li]$"
)
# Masking also hides a value from the approver, so it needs a name that leaves no doubt.
_SURELY_SECRET = re.compile(
    r"(^|_)(password|passwd|passphrase|secret|(api|secret|private)_?key|(access|refresh|auth|api|bearer)_token)$|^token$"
)
# These say which secret is meant, and do not hold it.
_ABOUT_A_SECRET = re.compile(r"(?<!session)_(id|uuid|type|at|count)$|name$")
_NAMES_AN_OBJECT = re.compile(
    r"(^|_)(id|uuid|name|path|file|filename|url|uri|slug|namespace|owner|repo|repository|project|branch|channel|table"
    r"|database|bucket|source|destination|to|recipient|email|title|service|cluster|environment|element|number"
    r"|selector|login|(issue|project)_key)s?$|name$"
)
_TEMPLATE_WORDS = ("self", "loop", "true", "false", "none", "True", "False", "None", "not", "if", "else", "in", "is")


def is_secret(name: str, schema: JSON) -> bool:
    words = _snake(name)
    is_marked = any(part.get("format") == "password" or part.get("writeOnly") is True for part in _forms(schema))
    return bool(is_marked or (_SECRET.search(words) and not _ABOUT_A_SECRET.search(words)))


def _forms(schema: object) -> Iterator[JSON]:
    """A schema, its alternatives, and those of its items."""
    if isinstance(schema, dict):
        yield schema
        for part in (*schema.get("anyOf", ()), schema.get("items")):
            yield from _forms(part)


def _secret_places(schema: object, steps: tuple[str, ...] = ()) -> Iterator[str]:
    """Entries for `sensitive`: an argument's name, or a JSON Pointer into one."""
    if not isinstance(schema, dict):
        return
    is_text = bool(steps) and "enum" not in schema and _types(schema) == {"string"}
    if is_text and (
        _SURELY_SECRET.search(_snake(steps[-1])) or any(p.get("format") == "password" for p in _forms(schema))
    ):
        yield steps[0] if len(steps) == 1 and steps[0].isidentifier() else JsonPointer.from_parts(steps).path
        return
    for part in schema.get("anyOf", ()):
        yield from _secret_places(part, steps)
    for name, part in (*schema.get("properties", {}).items(), ("*", schema.get("items"))):
        yield from _secret_places(part, (*steps, name))


def masking(schema: JSON, *, except_for: Collection[str] = ()) -> JSON:
    places = [place for place in dict.fromkeys(_secret_places(schema)) if place not in except_for]
    return {"sensitive": places} if places else {}


def of_request(tool: JSON, summary: str, name: str, secret: Collection[str]) -> JSON:
    http, schema = tool["http"], tool["input_schema"]

    def filled(found: re.Match[str]) -> str:
        is_shown = found[1] not in secret and _may_show(found[1], schema["properties"][found[1]])
        return f"{{{{ {found[1]} }}}}" if is_shown else f"({found[1]})"

    target = PLACEHOLDER.sub(filled, http["path"].partition("?")[0])
    sent = [a for a, to in http.get("parameters", {}).items() if to["in"] in ("query", "body") and a not in secret]
    names, values = _worth_showing(schema, sent)
    action = _action(summary, name)
    effect = f"{action} ({http['method']} {target})" if action else f"{http['method']} {target}"
    return {"target": target, "effect": effect + "".join(map(clause, [*names, *values][:_MOST_SHOWN]))}


def of_call(name: str, title: str, schema: JSON) -> JSON:
    """For a tool of an MCP server. Its target starts with the tool, as an argument may be left out."""
    names, values = _worth_showing(schema, list(schema.get("properties", {})))
    required = [argument for argument in schema.get("required", ()) if argument in schema.get("properties", {})]
    # Where no name says which object is meant, the first short text usually does.
    names = names or [a for a in required[:1] if _is_plain_text(a, schema["properties"][a])]
    action = _action(title, name) or "Run the tool"
    certain = [argument for argument in names if argument in required][:_MOST_SHOWN]
    target = " ".join(f"{{{{ {argument} }}}}" for argument in certain)
    return {
        "target": target or _literal(name) + "".join(map(clause, names[:_MOST_SHOWN])),
        "effect": action + "".join(map(clause, list(dict.fromkeys([*names, *values]))[:_MOST_SHOWN])),
    }


def _worth_showing(schema: JSON, among: list[str]) -> tuple[list[str], list[str]]:
    """The arguments that name an object, and those that are numbers, switches or choices. Free text is neither."""
    parts, required = schema.get("properties", {}), schema.get("required", ())
    shown = [a for a in sorted(among, key=lambda a: a not in required) if _may_show(a, parts[a])]
    shown = [a for a in shown if a not in VERSION_FIELDS]
    names = [a for a in shown if _NAMES_AN_OBJECT.search(_snake(a)) and _types(parts[a]) <= {"string", "integer"}]
    values = [a for a in shown if "enum" in parts[a] or _types(parts[a]) <= {"integer", "number", "boolean"}]
    return names, [a for a in values if a not in names]


def _may_show(argument: str, schema: object) -> bool:
    can_be_named = re.fullmatch(r"(?!_budget$)[A-Za-z_]\w*", argument, re.ASCII) and argument not in _TEMPLATE_WORDS
    return bool(can_be_named and isinstance(schema, dict) and not is_secret(argument, schema))


def _is_plain_text(argument: str, schema: JSON) -> bool:
    is_free = re.search(r"text|content|body|message|value|data|code|script|key|query|sql|command", _snake(argument))
    return _may_show(argument, schema) and schema.get("type") == "string" and not is_free


def _types(schema: JSON) -> set[str]:
    """Of the value, or of a list's items."""
    found: set[str] = set()
    for part in (part for part in schema.get("anyOf") or [schema] if isinstance(part, dict)):
        declared = part.get("type", "any")
        types = set(declared) if isinstance(declared, list) else {declared}
        found |= _types(part["items"]) if "array" in types and isinstance(part.get("items"), dict) else types
    return found - {"null"} or {"any"}


def _action(summary: str, name: str) -> str:
    """A summary that is a paragraph gives way to the name."""
    summary = _literal(summary).rstrip(". ")
    words = summary if 0 < len(summary) <= _LONGEST_ACTION else _snake(name).replace("_", " ")[:200]
    return words[:1].upper() + words[1:]


def _literal(text: str) -> str:
    return " ".join(re.sub(r"[{}]", " ", text).split())


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).strip("_").lower()

"""A rule's `when`: CEL over `args` and `actor`."""

import re
from typing import Any

import re2
from cel_expr_python import cel

from catalog.schemas import compile_pattern
from foundation.jsontext import JSON, canonical
from tenants.actors import Actor

MAX_LENGTH = 1000
# CEL caps iterations, but not what one iteration costs. This caps iterations times the size of the arguments.
_MAX_LOOP_COST = 50_000_000
_MAX_PATTERN_SIZE = 2000

_MAP = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_STRINGS = cel.Type.List(cel.Type.STRING)
_ACTOR = {"actor.email": cel.Type.STRING, "actor.roles": _STRINGS, "actor.groups": _STRINGS}
# A JSON number may be written either way, so `number` stays dynamic and compares with both.
_TYPES = {
    "string": cel.Type.STRING,
    "integer": cel.Type.INT,
    "boolean": cel.Type.BOOL,
    "array": cel.Type.List(cel.Type.DYN),
    "object": _MAP,
}
_runtime = cel.NewEnv(variables={"args": _MAP, "actor": _MAP})

_LOOP = re.compile(r"\.\s*(all|exists|exists_one|filter|map)\s*\(")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_LITERAL_PATTERN = re.compile(rf"\.matches\s*\(\s*(r?(?:{_STRING.pattern}))\s*\)")
_ARGUMENT = re.compile(r"(?<![\w.])args\.(\w+)\b(?!\s*\()")
_PRESENCE = re.compile(r"\bhas\(\s*args(?:\.\w+)+\s*\)")


class ConditionError(Exception):
    pass


def check_condition(source: str, properties: JSON) -> None:
    """Raise ValueError unless it is a boolean expression over the tool's own arguments, with the right types."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"a condition can have {MAX_LENGTH} characters at most")
    loops = _LOOP.findall(source)
    if len(loops) > 2 or "map" in loops or (loops and "+" in source) or "//" in _STRING.sub("", source):
        raise ValueError("a condition can have two loops at most, no map(), no + beside a loop, and no comments")
    _check_patterns(source, looping=bool(loops))
    for name in _ARGUMENT.findall(_STRING.sub('""', source)):
        if name not in properties:
            raise ValueError(f"the tool has no argument {name!r}; it has {', '.join(properties) or 'none'}")
    declared = {f"args.{name}": _type_of(schema) for name, schema in properties.items() if name.isidentifier()}
    try:
        _runtime.compile(source)
        # The checker takes has(args.x) for the value of x once `args.x` is declared.
        typed = cel.NewEnv(variables={"args": _MAP, **declared, **_ACTOR}).compile(_PRESENCE.sub("true", source))
    except RuntimeError as error:
        first_line = str(error).splitlines()[0]
        raise ValueError(re.sub(r"^.*<input>:\d+:(\d+): ", r"at character \1: ", first_line)) from None
    if typed.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError(f"a condition must be true or false, but this one gives {typed.return_type().name().lower()}")


def _check_patterns(source: str, *, looping: bool) -> None:
    literals = _LITERAL_PATTERN.findall(source)
    if len(literals) != len(re.findall(r"matches\s*\(", source)) or (literals and looping):
        raise ValueError('write a pattern as text.matches("…"), with a literal and not beside a loop')
    for literal in literals:
        try:
            size = compile_pattern(_runtime.compile(literal).eval().value()).programsize
        except (RuntimeError, re2.error):
            raise ValueError(f"the pattern {literal} is not valid RE2") from None
        if size > _MAX_PATTERN_SIZE:
            raise ValueError(f"the pattern {literal} is too complex")


def _type_of(schema: Any) -> Any:
    return _TYPES.get(str(schema.get("type")), cel.Type.DYN) if isinstance(schema, dict) else cel.Type.DYN


class Condition:
    def __init__(self, source: str) -> None:
        self._expression = _runtime.compile(source)
        self._loops = len(_LOOP.findall(source))
        self._length = len(source)
        self._reads_actor = "actor" in source

    def holds(self, arguments: JSON, actor: Actor) -> bool:
        """Raises ConditionError, with a message that quotes no value."""
        text = canonical(arguments)
        # The engine would see a string only up to its first NUL, while the service gets all of it.
        if "\\u0000" in text.replace("\\\\", ""):
            raise ConditionError("an argument has a NUL character")
        if self._loops:
            iterations = min(10_000, (text.count(",") + len(actor.groups) + self._length // 2) ** self._loops)
            if iterations * len(text) > _MAX_LOOP_COST:
                raise ConditionError("the arguments are too large for it")
        data: JSON = {"args": arguments}
        if self._reads_actor:
            data["actor"] = {"email": actor.email, "roles": sorted(actor.roles), "groups": sorted(actor.groups)}
        try:
            result = self._expression.eval(data=data)
        except RuntimeError:
            raise ConditionError("it ran over its budget") from None
        # CEL returns its errors as values.
        if result.type() != cel.Type.BOOL:
            missing = str(result.value()).startswith("NOT_FOUND")
            raise ConditionError("it reads an argument that was not given" if missing else "a value has the wrong type")
        return bool(result.value())

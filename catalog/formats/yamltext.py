"""YAML 1.2 as plain JSON values, with line numbers for errors."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.emitter import Emitter
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from catalog.formats import yamlevents
from foundation.problems import FieldPath, Invalid, Problem
from foundation.text.jsontext import JSON, MAX_DEPTH, number

MAX_BYTES = 20 * 1024 * 1024
TOO_MANY_DIGITS = "this number has more digits than can be passed on exactly; use 15 significant digits at most"
_LARGE = 100_000
_ITEMS_AT_A_TIME = 20
_MAX_EVENTS = 2_000_000
_MAX_SIZE_EXPANDED = 2 * MAX_BYTES


# YAML reads some of these as line breaks, and refuses the rest.
_NEEDS_ESCAPING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# Given as text, a tag would be decoded again for each node.
_TEXT = Tag(suffix="tag:yaml.org,2002:str")
_SLIPS = {
    r" *\t": "it is indented with a tab; use spaces",
    r"[ -]*(\w+:)?\u00a0": "it has a no-break space, as from a web page; type a plain one",
    r"\s*//": "a comment starts with #, and JSON has none",
    r"```": "remove the Markdown fence around it",
}


class _Constructor(SafeConstructor):
    """A date stays the text that was typed, as JSON has no dates."""


class _ExactConstructor(_Constructor):
    def construct_yaml_float(self, node: Any) -> Any:
        value = super().construct_yaml_float(node)
        if math.isfinite(value) and not isinstance(number(node.value.replace("_", "")), float):
            raise Invalid([Problem((), TOO_MANY_DIGITS, node.start_mark.line + 1)])
        return value


class _FixedResolver(VersionedResolver):
    """The parser in C heeds no version directive, and the emitter writes none. So neither need ask for each value."""

    processing_version = (1, 2)


class _Emitter(Emitter):
    def write_double_quoted(self, text: Any, split: Any = True) -> None:
        """On one line, because folding it after an escape can add a space."""
        super().write_double_quoted(text, split=False)


class _Representer(SafeRepresenter):
    def represent_str(self, data: Any) -> Any:
        # The emitter drops a space if it folds bare text at two. The parser in C refuses a block that opens with a tab.
        is_fragile = data.lstrip("\n").startswith("\t") if "\n" in data else "  " in data
        style = '"' if is_fragile or _NEEDS_ESCAPING.search(data) else "|" if "\n" in data else None
        return self.represent_scalar(_TEXT, data, style=style)

    def represent_list(self, data: Any) -> Any:
        is_short = len(data) <= 8 and not any(isinstance(item, dict | list) for item in data)
        node = self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)
        for item in node.value if is_short else ():
            # The parser for large files does not take these bare between brackets.
            item.style = '"' if re.search("[:?\n]", item.value) else item.style
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
_ExactConstructor.add_constructor("tag:yaml.org,2002:float", _ExactConstructor.construct_yaml_float)
_Representer.add_representer(list, _Representer.represent_list)
_Representer.add_representer(str, _Representer.represent_str)


def _yaml(*, fast: bool = False, exact: bool = False) -> YAML:
    """The parser in C is several times faster. The one in Python explains mistakes better."""
    yaml = YAML(typ="safe", pure=not fast)
    yaml.Constructor, yaml.Representer = _ExactConstructor if exact else _Constructor, _Representer
    yaml.Resolver = _FixedResolver if fast else VersionedResolver
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style = False
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def load(source: bytes | str, *, exact: bool = False, fast: bool = False) -> Any:
    """With `exact`, a number that would be rounded is refused. `fast` is for many small files."""
    if len(source) > MAX_BYTES:
        raise Invalid.at(message=f"the file is larger than {MAX_BYTES // 2**20} MB")
    try:
        return plain(_load_large(source, exact) if fast or len(source) > _LARGE else _yaml(exact=exact).load(source))
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise Invalid([_syntax_problem(error, source)]) from None
    except RecursionError:
        raise Invalid.at(message="the file is nested too deeply") from None


def plain(value: Any) -> Any:
    return _plain(value, (), [_MAX_SIZE_EXPANDED])


def _load_large(source: bytes | str, exact: bool) -> Any:
    events = _within_limits(source)
    with suppress(yamlevents.NotSimple):
        return yamlevents.value_of(events, _yaml(fast=True, exact=exact))
    for _ in events:
        pass
    return _yaml(fast=True, exact=exact).load(source)


def _within_limits(source: bytes | str) -> Iterator[Any]:
    """The parser in C builds nodes recursively, and would overflow the stack. Each node takes hundreds of bytes."""
    depth = 0
    for count, event in enumerate(_yaml(fast=True).parse(source)):
        if count > _MAX_EVENTS:
            raise Invalid.at(message=f"the file has more than {_MAX_EVENTS:,} keys, values and brackets")
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise RecursionError
        yield event


def dump(value: Any) -> str:
    return _dump(value, {})


def dump_sections(sections: JSON) -> str:
    """The same text as from `dump`. Long lists are written a few items at a time, as each node takes so much memory."""
    parts: list[str] = []
    analyses: dict[str, Any] = {}
    for key, value in sections.items():
        is_long = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        for start in range(0, len(value), _ITEMS_AT_A_TIME) if is_long else [0]:
            if parts and parts[-1].endswith("\n...\n"):
                # Text that keeps its blank lines is followed by this marker, but only at the very end.
                parts[-1] = parts[-1].removesuffix("...\n")
            text = _dump({key: value[start : start + _ITEMS_AT_A_TIME] if is_long else value}, analyses)
            parts.append(text.partition("\n")[2] if start else text)
    return "".join(parts)


def _dump(value: Any, analyses: dict[str, Any]) -> str:
    """Finding how a text may be quoted takes a third of the time, and most keys and descriptions come many times."""
    stream, yaml = io.StringIO(), _yaml()
    yaml.Resolver, yaml.Emitter = _FixedResolver, _Emitter
    analyze = yaml.emitter.analyze_scalar
    yaml.emitter.analyze_scalar = lambda text: analyses.get(text) or analyses.setdefault(text, analyze(text))
    yaml.dump(value, stream)
    return stream.getvalue()


def with_lines(error: Invalid, source: bytes | str) -> Invalid:
    root = _yaml(fast=len(source) > _LARGE).compose(source)
    return Invalid([Problem(p.place, p.message, _line(root, p.place)) for p in error.problems])


def _syntax_problem(error: Exception, source: bytes | str) -> Problem:
    # The parser's full message quotes the line, which may hold a secret.
    if mark := getattr(error, "problem_mark", None):
        cause = str(getattr(error, "problem", "")).partition(" with value ")[0]
        lines = (source if isinstance(source, str) else source.decode(errors="replace")).split("\n", mark.line + 1)
        # The parser often notices one line late.
        for index in range(max(0, mark.line - 1), min(mark.line + 1, len(lines))):
            if slip := next((words for pattern, words in _SLIPS.items() if re.match(pattern, lines[index])), None):
                return Problem((), f"this is not valid YAML: {slip}", index + 1)
        return Problem((), f"this is not valid YAML: {cause}", mark.line + 1)
    if hasattr(error, "position"):
        return Problem((), f"byte {error.position} is a control character or is not UTF-8; save the file as UTF-8")
    return Problem((), "this is not valid YAML: a value does not fit its tag")


def _plain(value: Any, place: FieldPath, budget: list[int]) -> Any:
    """A copy made of JSON values. The budget stops aliases that multiply a small file."""
    budget[0] -= 10 + (len(value) if isinstance(value, str) else 0)
    if budget[0] < 0 or len(place) > MAX_DEPTH:
        raise Invalid.at(*place[:5], message="this is too large or nested too deeply, once aliases are expanded")
    if isinstance(value, dict):
        return {_key(key): _plain(item, (*place, _key(key)), budget) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, (*place, index), budget) for index, item in enumerate(value)]
    if isinstance(value, str):
        # A JSON file spells an emoji as two escapes, which YAML reads as two halves.
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16")
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise Invalid.at(*place, message="this is not text, a number, true, false, a list or a mapping")


def _key(key: Any) -> str:
    return "null" if key is None else str(key).lower() if isinstance(key, bool) else str(key)


def _line(node: Any, place: FieldPath) -> int | None:
    if node is None:
        return None
    line = node.start_mark.line
    for step in place:
        if isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, MappingNode) and (pairs := [pair for pair in node.value if pair[0].value == step]):
            key, node = pairs[0]
            line = key.start_mark.line
        else:
            break
    return int(line) + 1

"""The part of Jinja that admins may write: values, conditions, loops and a few filters.

A sandbox alone does not bound time or memory. So nothing here can build a value (no assignment, arithmetic, calls or
filter chains that grow), and loops and output draw on a budget.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from jinja2 import ChainableUndefined, TemplateError, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from foundation.problems import Refused
from foundation.text.jsontext import JSON

MAX_OUTPUT = 200_000
MAX_NODES = 1_000
_ONLY_A_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# What one render may spend, in template nodes visited and characters handled.
_MAX_STEPS = 50_000
_MAX_CHARACTERS = 5_000_000

_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.Getattr, nodes.Getitem, nodes.Filter),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Test, nodes.For),
)
_FILTERS = ("default", "first", "last", "length", "lower", "trim", "upper", "join")
_TESTS = ("defined", "undefined", "none")


def _text(value: Any) -> str:
    if value is None or isinstance(value, Undefined):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _join(items: Any, separator: Any = ", ") -> str:
    parts = [_text(item) for item in items] if isinstance(items, list) else [_text(items)]
    if len(parts) * len(_text(separator)) > MAX_OUTPUT:
        raise TemplateError("the output is too long")
    return _text(separator).join(parts)


class _Environment(SandboxedEnvironment):
    """`a.b` and `a["b"]` look into JSON values, never at Python attributes."""

    def getitem(self, obj: Any, argument: Any) -> Any:
        try:
            return obj[argument] if isinstance(obj, dict | list) else self.undefined()
        except (LookupError, TypeError):
            return self.undefined()

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


class _Budget:
    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.steps -= 1
            if self.steps < 0:
                raise TemplateError("it loops too often for arguments of this size")
            yield item


_environment = _Environment(undefined=ChainableUndefined, finalize=_text, keep_trailing_newline=True, optimized=False)
_environment.globals.clear()
_environment.filters |= {"join": _join, "budgeted": lambda items, budget: budget.spend(items)}


class Template:
    def __init__(self, source: str) -> None:
        """Raises ValueError, naming the line, for anything outside the allowed part."""
        try:
            tree = _environment.parse(source)
            every_node = list(islice(tree.find_all(nodes.Node), MAX_NODES + 1))
            if len(every_node) > MAX_NODES:
                raise ValueError(f"the template has more than {MAX_NODES} parts")
            for node in every_node:
                _check(node)
            # Most targets and effects are only text and names, which need neither compiling nor a budget.
            is_plain = all(isinstance(node, nodes.Output | nodes.TemplateData | nodes.Name) for node in every_node)
            self._plain = (
                [_part(node) for node in every_node if not isinstance(node, nodes.Output)] if is_plain else None
            )
            if self._plain is None:
                self._compile(tree, every_node)
            else:
                self.names = {name for _, name in self._plain if name}
        except TemplateSyntaxError as error:
            raise ValueError(f"template line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise ValueError("the template is nested too deeply") from None

    def _compile(self, tree: nodes.Template, every_node: list[nodes.Node]) -> None:
        self.names = meta.find_undeclared_variables(tree)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "budgeted", [nodes.Name("_budget", "load")], [], None, None)
        self._template = _environment.from_string(tree.set_environment(_environment))  # type: ignore[arg-type]
        self._nodes = len(every_node) or 1
        self._constants = sum(len(str(node.value)) for node in every_node if isinstance(node, nodes.Const))
        self._scans = sum(isinstance(node, nodes.Filter | nodes.Operand) for node in every_node) or 1

    def render(self, values: Mapping[str, Any]) -> str:
        output = ""
        try:
            for piece in self._pieces(values):
                output += piece
                if len(output) > MAX_OUTPUT:
                    raise TemplateError("the output is too long")
        except (TemplateError, TypeError, ValueError) as error:
            cause = error if isinstance(error, TemplateError) else "a value has the wrong type"
            raise Refused(f"The template could not be filled in: {cause}.") from None
        return output

    def _pieces(self, values: Mapping[str, Any]) -> Iterable[str]:
        if self._plain is not None:
            return (_text(values.get(name)) if name else text for text, name in self._plain)
        size = len(_text(values)) + self._constants + 1
        budget = _Budget(min(_MAX_STEPS // self._nodes, _MAX_CHARACTERS // (size * self._scans)))
        if budget.steps == 0:
            raise TemplateError("the arguments are too large for it")
        return self._template.generate(values, _budget=budget)


def _part(node: Any) -> tuple[str, str]:
    """Its text, or else the name whose value goes there."""
    return (node.data, "") if isinstance(node, nodes.TemplateData) else ("", node.name)


def _check(node: nodes.Node) -> None:
    problem = None
    if not isinstance(node, _NODES):
        problem = "only values, if, for and filters are allowed; there are no calls, assignments or arithmetic"
    elif isinstance(node, nodes.Filter) and (node.name not in _FILTERS or node.dyn_args or node.dyn_kwargs):
        problem = f"the filters are {', '.join(_FILTERS)}"
    elif isinstance(node, nodes.Test) and node.name not in _TESTS:
        problem = f"the tests are {', '.join(_TESTS)}"
    elif isinstance(node, nodes.Name) and node.name in ("self", "loop", "_budget"):
        problem = f"the name {node.name} cannot be used"
    elif isinstance(node, nodes.For) and node.recursive:
        problem = "a loop cannot be recursive"
    if problem:
        raise TemplateSyntaxError(problem, node.lineno)


def filled_in(templates: JSON, arguments: JSON) -> JSON:
    """The arguments for a read that goes with a write. A bare `{{ name }}` keeps its JSON type."""
    filled = {}
    for name, value in templates.items():
        if not isinstance(value, str):
            filled[name] = value
        elif not (bare := _ONLY_A_NAME.fullmatch(value)):
            filled[name] = Template(value).render(arguments)
        elif bare[1] in arguments:
            filled[name] = arguments[bare[1]]
    return filled

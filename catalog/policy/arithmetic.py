"""Arithmetic on `number` arguments in a condition.

JSON spells 599 and 599.0 as it likes, and CEL divides the first as an integer and will not mix either with the other.
So a calculation in which a `number` takes part is handed to `calculate`, which works in decimal. So is a division,
unless all its operands are declared to be integers.
"""

import math
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, localcontext
from typing import Any
from urllib.parse import unquote

from jsonpointer import resolve_pointer

from foundation.text.jsontext import JSON

STEPS = r"""(?:\.\w+\b(?!\s*\()|\[(?:"[^"\\]*"|'[^'\\]*')\])*"""
_STEP = re.compile(r"""\.(\w+)|\["([^"]*)"\]|\['([^']*)'\]|\[[^\]"']*\]""")
_PATH = re.compile(rf"(\w+)((?:{_STEP.pattern})*+)")
_LOOP = re.compile(r"([^(]+?)(?:\.filter\(.*\))?\.(?:all|exists|exists_one|filter)", re.DOTALL)
_FRACTION = r"\d*\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+"
_TOKEN = re.compile(
    rf"""[rR]"[^"]*"|[rR]'[^']*'|"{{3}}.*?"{{3}}|'{{3}}.*?'{{3}}|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
    rf"|`[^`]*`|{_FRACTION}|\w+|&&|\|\||[<>=!]=|\S",
    re.DOTALL,
)
_WHOLE = r"(\d+|0x[0-9a-fA-F]+)[uU]?"
_GIVES_INTEGER = re.compile(r"u?int|size|.*\.(size|get[A-Z]\w+)", re.DOTALL)
_PRODUCTS = {"*": operator.mul, "/": operator.truediv, "%": operator.mod}
_ARITHMETIC = frozenset("+-*/%")
_SEPARATORS = frozenset(("&&", "||", "==", "!=", "<=", ">=", "<", ">", "?", ":", ",", "in"))
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def steps_of(path: str) -> list[str | None]:
    """The field names in `.a["b"][0]`. None stands for any item of a list."""
    return [step[step.lastindex] if step.lastindex else None for step in _STEP.finditer(path)]


def calculate(operators: str, operands: list[Any]) -> int | float:
    """Raises for a value that is not a number, and for a division by zero. CEL makes that the condition's error."""
    if any(type(operand) not in (int, float) for operand in operands):
        raise TypeError("an operand is not a number")
    first, *rest = (Decimal(repr(operand)) for operand in operands)
    with localcontext(prec=100):
        terms = [first]
        for sign, value in zip(operators, rest, strict=True):
            if sign in "+-":
                terms.append(value if sign == "+" else -value)
            else:
                terms[-1] = _PRODUCTS[sign](terms[-1], value)
        total = sum(terms, Decimal())
    if not math.isfinite(rounded := float(total)):
        raise OverflowError("the result is too large")
    return int(total) if abs(total) < 2**63 and total == int(total) else rounded


def with_exact_arithmetic(source: str, schema: JSON) -> str:
    """The condition as it is to be evaluated, for arguments of this schema."""
    if _ARITHMETIC.isdisjoint(source) and "type" not in source:
        return source
    return _Rewriter(source, schema).until("", {"args": [schema]}).text


@dataclass
class _Operand:
    text: str = ""
    # Whether it is known to be a `number`, and whether it is known to be an `integer`. It may be neither.
    is_number: bool = False
    is_integer: bool = False


class _Rewriter:
    def __init__(self, source: str, schema: JSON) -> None:
        self._tokens, self._root = _TOKEN.findall(source)[::-1], schema

    def until(self, closing: str, scope: dict[str, list[Any]]) -> _Operand:
        """Everything up to the closing bracket. `scope` has the schemas of `args` and of loops' variables."""
        whole, operands, operators = _Operand(), [_Operand()], []
        values: list[_Operand] = []
        while True:
            token = self._tokens.pop() if self._tokens else closing
            if token in _CLOSING:
                self._bracket(token, operands[-1], scope)
            elif token in _ARITHMETIC:
                operators.append(token)
                operands.append(_Operand())
            elif token != closing and token not in _SEPARATORS:
                operands[-1] = _Operand(operands[-1].text + token)
            else:
                part = self._calculation(operands, operators, scope)
                whole.text += part.text
                # What comes before a question mark only chooses the value.
                values += [part] * (token != "?")
                if token == closing:
                    whole.is_number = any(value.is_number for value in values)
                    whole.is_integer = all(value.is_integer for value in values)
                    return whole
                # A comparison gives a boolean, so its left side says nothing about the whole.
                values = values if token in "?:" else values[:-1]
                whole.text += f" {token} "
                operands, operators = [_Operand()], []

    def _bracket(self, opening: str, operand: _Operand, scope: dict[str, list[Any]]) -> None:
        if (loop := _LOOP.fullmatch(operand.text)) and self._tokens:
            scope = scope | {self._tokens[-1]: self._schemas(f"{loop[1]}[0]", scope)}
        inner = self.until(_CLOSING[opening], scope)
        text = f"double({inner.text})" if operand.text == "type" and inner.is_number else inner.text
        is_call, is_group = opening == "(", opening == "(" and not operand.text
        operand.is_number = inner.is_number if is_group else is_call and operand.text == "double"
        operand.is_integer = inner.is_integer if is_group else is_call and bool(_GIVES_INTEGER.fullmatch(operand.text))
        operand.text += opening + text + _CLOSING[opening]

    def _calculation(self, operands: list[_Operand], operators: list[str], scope: dict[str, list[Any]]) -> _Operand:
        texts, signs, negation = [], "", ""
        for operand, sign in zip(operands, [*operators, ""], strict=True):
            if operand.text or sign != "-":
                texts.append(negation + operand.text)
                signs, negation = signs + sign, ""
            else:
                negation += sign
        typed = [self._typed(operand, scope) for operand in operands if operand.text]
        has_number, is_integer = any(one.is_number for one in typed), all(one.is_integer for one in typed)
        if signs and (has_number or ("/" in signs and not is_integer)):
            return _Operand(f'calculate("{signs}", [{", ".join(texts)}])', is_number=True)
        text = "".join(f"{text} {sign} " for text, sign in zip(texts, signs, strict=False)) + texts[-1]
        return _Operand(text, has_number, is_integer)

    def _typed(self, operand: _Operand, scope: dict[str, list[Any]]) -> _Operand:
        text = operand.text
        declared = [schema.get("type", []) for schema in self._schemas(text, scope)]
        types = {name for names in declared for name in (names if isinstance(names, list) else [names])}
        is_number = bool(re.fullmatch(_FRACTION, text)) or ("number" in types and "string" not in types)
        is_integer = bool(re.fullmatch(_WHOLE, text)) or ("integer" in types and "number" not in types)
        return _Operand(text, operand.is_number or is_number, operand.is_integer or is_integer)

    def _schemas(self, text: str, scope: dict[str, list[Any]]) -> list[JSON]:
        path = _PATH.fullmatch(text)
        schemas = self._applying(scope.get(path[1], [])) if path else []
        for step in steps_of(path[2]) if path else ():
            schemas = self._applying([child for schema in schemas for child in _children(schema, step)])
        return schemas

    def _applying(self, schemas: list[Any]) -> list[JSON]:
        """These schemas, and all that they refer to or combine."""
        found: dict[int, JSON] = {}
        waiting = list(schemas)
        while waiting:
            if isinstance(schema := waiting.pop(), dict) and id(schema) not in found:
                found[id(schema)] = schema
                waiting += [part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())]
                if str(schema.get("$ref")).startswith("#/"):
                    waiting.append(resolve_pointer(self._root, unquote(schema["$ref"][1:]), None))
        return list(found.values())


def _children(schema: JSON, step: str | None) -> Iterator[Any]:
    if step is None:
        yield from (schema.get("items"), *schema.get("prefixItems", ()))
    yield schema.get("properties", {}).get(step, schema.get("additionalProperties"))

"""Arithmetic on `number` arguments in a condition.

JSON spells 599 and 599.0 as it likes, and CEL divides the first as an integer and will not mix either with the other.
So wherever a `number` takes part in a sum or a product, every operand is made a double.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from jsonpointer import resolve_pointer

from foundation.jsontext import JSON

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
_ARITHMETIC = frozenset("+-*/%")
_SEPARATORS = frozenset(("&&", "||", "==", "!=", "<=", ">=", "<", ">", "?", ":", ",", "in"))
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def steps_of(path: str) -> list[str | None]:
    """The field names in `.a["b"][0]`. None stands for any item of a list."""
    return [step[step.lastindex] if step.lastindex else None for step in _STEP.finditer(path)]


def with_doubles(source: str, schema: JSON) -> str:
    """The condition as it is to be evaluated, for arguments of this schema."""
    if _ARITHMETIC.isdisjoint(source) and "type" not in source:
        return source
    return _Rewriter(source, schema).until("", {"args": [schema]}).text


@dataclass
class _Operand:
    text: str = ""
    is_number: bool = False


class _Rewriter:
    def __init__(self, source: str, schema: JSON) -> None:
        self._tokens, self._root = _TOKEN.findall(source)[::-1], schema

    def until(self, closing: str, scope: dict[str, list[Any]]) -> _Operand:
        """Everything up to the closing bracket. `scope` has the schemas of `args` and of loops' variables."""
        whole, operands, operators = _Operand(), [_Operand()], []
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
                # What comes before a question mark only chooses the value.
                whole = _Operand(whole.text + part.text, token != "?" and (whole.is_number or part.is_number))
                if token == closing:
                    return whole
                whole.text += f" {token} "
                operands, operators = [_Operand()], []

    def _bracket(self, opening: str, operand: _Operand, scope: dict[str, list[Any]]) -> None:
        if (loop := _LOOP.fullmatch(operand.text)) and self._tokens:
            scope = scope | {self._tokens[-1]: self._schemas(f"{loop[1]}[0]", scope)}
        inner = self.until(_CLOSING[opening], scope)
        text = f"double({inner.text})" if operand.text == "type" and inner.is_number else inner.text
        operand.is_number = opening == "(" and (operand.text == "double" or (not operand.text and inner.is_number))
        operand.text += opening + text + _CLOSING[opening]

    def _calculation(self, operands: list[_Operand], operators: list[str], scope: dict[str, list[Any]]) -> _Operand:
        texts = [operand.text for operand in operands]
        has_number = any(operand.is_number or self._is_number(operand.text, scope) for operand in operands)
        # CEL has a remainder only for whole numbers.
        is_widened = has_number and sum(map(bool, texts)) > 1 and "%" not in operators
        *firsts, last = (f"double({text})" if text and is_widened else text for text in texts)
        text = "".join(f"{text} {sign} " for text, sign in zip(firsts, operators, strict=True)) + last
        # As dyn, the result still compares with an integer.
        return _Operand(f"dyn({text})" if is_widened else text, has_number)

    def _is_number(self, text: str, scope: dict[str, list[Any]]) -> bool:
        declared = [schema.get("type", []) for schema in self._schemas(text, scope)]
        types = {name for names in declared for name in (names if isinstance(names, list) else [names])}
        return bool(re.fullmatch(_FRACTION, text)) or ("number" in types and "string" not in types)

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

"""Which rows, and which of a group's members, a request can be about. The library still decides about each of those."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Q
from scim2_models.path.expressions import Comparison, LogicalExpr, Not, ValuePath

_ONE_MEMBER = re.compile(r'members\[value eq "([0-9a-f-]+)"\]', re.IGNORECASE)


def ids_among(values: Iterable[object]) -> set[UUID]:
    """Those that are spelled as our ids are."""
    found = set()
    for value in values:
        with suppress(ValueError):
            found |= {key} if str(key := UUID(str(value))) == value else set()
    return found


def could_match(test: Any, name: str) -> Q:
    """It holds for every row that the filter matches. `name` is the attribute that the column of that name holds."""
    narrowed = Q()
    for attribute, value in _required(test):
        if attribute == name:
            narrowed &= Q(name=value.lower())
        elif attribute == "externalid":
            narrowed &= Q(external_id=value)
        elif attribute == "id":
            narrowed &= Q(pk__in=ids_among([value.lower()]))
        elif attribute in ("displayname", "emails.value") and value.isascii():
            # Other alphabets are stored as escapes, and some of their letters match ASCII ones.
            narrowed &= Q(attributes__icontains=json.dumps(value)) | Q(attributes__contains="\\u")
    return narrowed


def _required(test: Any, within: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(test, LogicalExpr) and test.op.value == "and":
        for term in test.terms:
            yield from _required(term, within)
    elif isinstance(test, ValuePath):
        yield from _required(test.val_filter, f"{_name_of(test)}.")
    elif _is_equality(test) and test.value.isprintable():
        yield within + _name_of(test), test.value


def _is_equality(test: Any) -> bool:
    return isinstance(test, Comparison) and test.op.value == "eq" and isinstance(test.value, str)


def _name_of(test: Any) -> str:
    return ".".join(filter(None, (test.attr_path.attr, test.attr_path.sub_attr))).lower()


def members_in_filter(test: Any) -> set[UUID] | None:
    """The only members that can bear on it. None if any can."""
    if isinstance(test, LogicalExpr | Not):
        return _together(map(members_in_filter, test.terms if isinstance(test, LogicalExpr) else [test.expr]))
    if test.attr_path.attr.lower() != "members":
        return set()
    inner: Any
    inner, name = (test.val_filter, "value") if isinstance(test, ValuePath) else (test, "members.value")
    return ids_among([inner.value]) if _is_equality(inner) and _name_of(inner) == name else None


def members_in_patch(operations: Iterable[Any]) -> set[UUID] | None:
    """The only members that it can add or remove. None if it may do so to any."""
    return _together(map(_members_in_operation, operations))


def _members_in_operation(operation: Any) -> set[UUID] | None:
    path, value = str(operation.path or ""), operation.value
    if path.lower() in ("displayname", "externalid"):
        return set()
    if operation.op == "remove" and (one := _ONE_MEMBER.fullmatch(path)):
        return ids_among([one[1]])
    if operation.op in ("add", "remove") and path.lower() == "members" and isinstance(value, list) and value:
        is_by_id = all(isinstance(member, dict) and member.get("value") for member in value)
        return ids_among(member["value"] for member in value) if is_by_id else None
    return None


def _together(parts: Iterable[set[UUID] | None]) -> set[UUID] | None:
    found: set[UUID] = set()
    for part in parts:
        if part is None:
            return None
        found |= part
    return found

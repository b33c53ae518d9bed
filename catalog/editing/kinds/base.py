"""One kind of curated item, and how its row turns into a document and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from django.db import models

from audit.actions import Action, register_edits
from catalog.formats.specs import Spec
from catalog.models import Policy
from connectors.models import Connection
from foundation.problems import FieldPath, Invalid, Refused
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Group, Named

M = TypeVar("M", bound=models.Model)
S = TypeVar("S", bound=Spec)

_connections: ContextVar[dict[str, Connection] | None] = ContextVar("connections", default=None)


# Two of the ways in which an edit can come.
DIRECTORY, OPERATOR_PAGES = "scim", "operator pages"


@dataclass(frozen=True)
class Author:
    """Who is editing, and whether through the console, the API or a command."""

    name: str
    via: str
    # For an edit that waited: the second admin, who has now agreed to it.
    reviewer: str = ""

    @property
    def is_admin(self) -> bool:
        """An admin may hold a SCIM token. The operator, an identity provider and Signalbox itself are not reviewed."""
        return self.via in ("console", "api", DIRECTORY)

    @property
    def is_operator(self) -> bool:
        return self.via in ("command", OPERATOR_PAGES)

    def require_operator(self, *place: str) -> None:
        if not self.is_operator:
            raise Invalid.at(*place, message="only the operator can set this, with `signalbox apply` on the server")


OPERATOR = Author("operator", "command")


class Kind(Generic[M, S]):
    name: ClassVar[str]
    key: ClassVar[str] = "name"
    # Document keys that are columns of the same name.
    columns: ClassVar[tuple[str, ...]]
    model: type[M]
    spec: type[S]
    # False for what calls never read from the compiled catalog, so that an edit does not recompile it.
    is_compiled: ClassVar[bool] = True
    # True for what one edit may add thousands of. Its key is a column, and nothing but a put creates its row.
    comes_in_numbers: ClassVar[bool] = False

    def __init__(self) -> None:
        self.audit_actions = register_edits(self.name)

    @property
    def section(self) -> str:
        return f"{self.name}s"

    def rows(self) -> models.QuerySet[M]:
        return self.model._default_manager.all()

    def find(self, key: str) -> M | None:
        return self.rows().filter(**{self.key: key}).first()

    def key_of(self, row: M) -> str:
        return str(getattr(row, self.key))

    def document(self, row: M) -> JSON:
        """The row as a bundle writes it. It holds no secret, and leaves out what has its default value."""
        values = {name: getattr(row, name) for name in self.columns} | self.references(row)
        return {
            name: values[name]
            for name, default in self._defaults.items()
            if values.get(name) is not None and values[name] != default
        }

    @cached_property
    def _defaults(self) -> JSON:
        return {name: field.get_default(call_default_factory=True) for name, field in self.spec.model_fields.items()}

    def for_admins(self, document: JSON) -> JSON:
        """The document without the operator's keys. An admin can apply it, and those keys keep their values."""
        return document

    def for_log(self, document: JSON) -> JSON:
        """The document as admins and auditors may read it, with the operator's changes still in view."""
        return document

    def for_later(self, document: JSON) -> JSON:
        """The document as it is saved for later, without temporary state such as stop switches."""
        return document

    def references(self, row: M) -> JSON:
        """The document's values that are not plain columns."""
        return {}

    def hidden(self, row: M) -> Any:
        """What the document leaves out, but whose change still makes a new version."""
        return None

    def secrets(self, row: M) -> dict[FieldPath, bool]:
        """The place of each secret that the item holds or needs, and whether it holds it."""
        return {}

    def hidden_in_request(self, row: M) -> Any:
        """The part of `hidden` that could send a call elsewhere."""
        return None

    def store(self, row: M, spec: S, by: Author) -> None:
        """Check the document against the rest of the tenant, and save it."""
        self.assign(row, spec)
        row.save()

    def assign(self, row: M, spec: S) -> None:
        plain = spec.document()
        for name in self.columns:
            setattr(row, name, plain.get(name, getattr(spec, name)))

    def mentioned_groups(self, spec: S) -> list[str]:
        """The groups that it creates by naming them."""
        return []

    def required_groups(self, spec: S) -> list[str]:
        """The groups that it names and that must exist, because a misspelled one would leave nobody to ask."""
        return []

    def user_id_of(self, row: M) -> int | None:
        """The user whose rights an edit to this row changes, if any."""
        return None

    def further_actions(self, before: JSON | None, after: JSON | None) -> list[Action]:
        """What else to record of an edit, each as an event of its own."""
        return []

    def dependants(self, row: M) -> list[str]:
        """In sentences, what else changes or stops working if the row is deleted."""
        toolsets = sorted(map(str, row.toolsets.all())) if hasattr(row, "toolsets") else []
        return [f"{row} is taken out of the toolset {name}." for name in toolsets] + [
            f"The secret of {row} is erased, and Undo does not bring it back."
        ] * any(self.secrets(row).values())

    def before_removal(self, row: M, by: Author) -> None:
        """Raise Refused if the row must stay."""


def look_up(model: type[M], field: str, keys: list[str], *place: str) -> list[int]:
    """The ids of the rows with these keys, or Invalid at the first key that names nothing."""
    found = dict(model._default_manager.filter(**{f"{field}__in": keys}).values_list(field, "pk"))
    for index, key in enumerate(keys):
        if key not in found:
            raise _missing(model, key, *place, index)
    return [found[key] for key in keys]


def look_up_one(model: type[M], field: str, key: str | None, *place: str) -> M | None:
    if key is None:
        return None
    for row in model._default_manager.filter(**{field: key}).order_by():
        return row
    raise _missing(model, key, *place)


@contextmanager
def remembering_connections(found: dict[str, Connection] | None) -> Iterator[None]:
    """For the editor, which knows for how long none of them changes."""
    token = _connections.set(found)
    try:
        yield
    finally:
        _connections.reset(token)


def look_up_connection(name: str | None) -> Connection | None:
    if (found := _connections.get()) is None:
        found = {}
    if name not in found and (row := look_up_one(Connection, "name", name, "connection")):
        found[row.name] = row
    return found.get(name or "")


def _missing(model: type[M], key: str, *place: str | int) -> Invalid:
    return Invalid.at(*place, message=f"there is no {model._meta.verbose_name} {key!r} in this tenant")


def require_group(name: str | None, *place: str | int) -> None:
    if name and name != EVERYONE and not Group.objects.filter(name=name).exists():
        advice = "add a member to it, or list it under `groups`"
        raise Invalid.at(*place, message=f"there is no group {name!r} in this tenant; {advice}")


def require_unmatched(section: str, row: Named) -> None:
    """Before an item is deleted. A policy that lost a name from its `match` would cover less, or everything."""
    if naming := [policy.name for policy in Policy.objects.all() if row.name in policy.match.get(section, ())]:
        raise Refused(f"The {row._meta.verbose_name} {row} is still named by the policy {', '.join(naming)}.")

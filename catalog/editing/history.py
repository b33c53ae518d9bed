"""An item's earlier versions."""

from typing import Any

from django.db.models import QuerySet

from catalog.editing.editor import editing
from catalog.editing.kinds.base import Author, Kind
from catalog.models import Version
from foundation.problems import Refused


def versions_of(kind: Kind[Any, Any], key: str) -> QuerySet[Version]:
    return Version.objects.filter(kind=kind.name, key=key).order_by("-number")


def restore(kind: Kind[Any, Any], key: str, number: int, *, by: Author, expected_version: int | None) -> Any:
    """Save an earlier version as the next one, and return the row."""
    version = versions_of(kind, key).filter(number=number, document__isnull=False).first()
    if version is None:
        raise Refused(f"There is no version {number} of this {kind.name}.")
    with editing(by) as editor:
        return editor.put(kind, kind.for_later(kind.for_admins(version.document)), expected_version=expected_version)

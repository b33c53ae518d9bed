"""An item's earlier versions."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from catalog.editing.editor import editing
from catalog.editing.kinds import TOOLSETS
from catalog.editing.kinds.base import Author, Kind
from catalog.models import Version
from foundation.problems import Refused


def versions_of(kind: Kind[Any, Any], key: str) -> QuerySet[Version]:
    return Version.objects.filter(kind=kind.name, key=key).order_by("-number")


def restore(kind: Kind[Any, Any], key: str, number: int, *, by: Author, expected_version: int | None) -> Any:
    """Save an earlier version as the next one, and return the row. A deleted item goes back into its toolsets."""
    version = versions_of(kind, key).filter(number=number, document__isnull=False).first()
    if version is None:
        raise Refused(f"There is no version {number} of this {kind.name}.")
    with editing(by) as editor:
        held_in = versions_of(kind, key).values_list("held_in", flat=True)[0] or []
        row = editor.put(kind, kind.for_later(kind.for_admins(version.document)), expected_version=expected_version)
        for toolset in map(TOOLSETS.document, TOOLSETS.rows().filter(name__in=held_in)):
            editor.put(TOOLSETS, toolset | {kind.section: sorted({*toolset.get(kind.section, ()), key})})
        return row


def key_of_deleted(kind: Kind[Any, Any], row_id: int) -> str | None:
    return Version.objects.filter(kind=kind.name, row_id=row_id).values_list("key", flat=True).first()


def with_standing(versions: QuerySet[Version]) -> QuerySet[Version]:
    """Without their documents, but with `is_deletion` and `is_latest`."""
    later = Version.objects.filter(kind=OuterRef("kind"), key=OuterRef("key"), number__gt=OuterRef("number"))
    return versions.defer("document").annotate(is_deletion=Q(document=None), is_latest=~Exists(later))

"""The records of what a connection's source said, read once and written once for all the steps of an edit."""

from catalog.editing.editor import is_unchanged
from catalog.imports.plans import Step
from catalog.models import ImportedItem, Tool
from connectors.models import Connection

_ROWS_AT_A_TIME = 50


class Records:
    """Use it inside one edit, and `save` it before that ends."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._rows = connection, ImportedItem.objects.filter(connection=connection)
        outlines = self._rows.values_list("kind", "source", "key", "published_to")
        self._known = {(kind, source): (key, toolsets) for kind, source, key, toolsets in outlines}
        self._tools = {key for (kind, _), (key, _) in self._known.items() if kind == "tool"}
        self._unsaved: dict[tuple[str, str], tuple[Step, list[str]]] = {}

    def published_to(self, step: Step) -> list[str]:
        return list(self._known.get((step.kind, step.source), ("", []))[1]) if step.action != "new" else []

    def is_imported_read(self, name: str) -> bool:
        """A read that was not picked is never imported unasked, and another tool of that name does not stand in."""
        return name in self._tools and Tool.objects.filter(name=name, connection=self._connection, kind="read").exists()

    def note(self, step: Step, published_to: list[str]) -> None:
        self._unsaved[step.kind, step.source] = step, published_to
        if step.kind == "tool":
            self._tools.add(step.key)

    def save(self) -> None:
        unsaved = list(self._unsaved.values())
        for start in range(0, len(unsaved), _ROWS_AT_A_TIME):
            self._save(unsaved[start : start + _ROWS_AT_A_TIME])

    def _save(self, some: list[tuple[Step, list[str]]]) -> None:
        rows = self._rows.filter(source__in=[step.source for step, _ in some])
        stored = {(kind, source): document for kind, source, document in rows.values_list("kind", "source", "document")}
        changed = [
            ImportedItem(
                connection=self._connection,
                kind=step.kind,
                source=step.source,
                key=step.key,
                document=step.offered,
                published_to=toolsets,
            )
            for step, toolsets in some
            if self._known.get(identity := (step.kind, step.source)) != (step.key, toolsets)
            or not is_unchanged(stored.get(identity), step.offered)
        ]
        ImportedItem.objects.bulk_create(
            changed,
            update_conflicts=True,
            unique_fields=["connection", "kind", "source"],
            update_fields=["key", "document", "published_to"],
        )

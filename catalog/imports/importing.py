"""Carrying out an import's steps, a few at a time, so that no transaction is long and progress can be shown."""

import time
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from catalog.editing import Editor, editing
from catalog.imports.plans import KINDS, Step
from catalog.kinds import TOOLSETS
from catalog.kinds.base import Author
from catalog.models import ImportedItem, ImportPreview
from connectors.models import Connection
from foundation.jsontext import JSON
from foundation.problems import Refused
from foundation.scope import all_tenants
from foundation.text import visible

_SECONDS_AT_A_TIME = 1.0


def apply_some(connection: Connection, steps: list[Step], *, by: Author, publish_to: str = "") -> list[Step]:
    """Apply the first of the steps, at least one, and return what became of each. Unpublished, they are drafts."""
    done: list[Step] = []
    deadline = time.monotonic() + _SECONDS_AT_A_TIME
    with editing(by) as editor:
        for step in steps:
            done.append(_apply(editor, connection, step, publishing=bool(publish_to)))
            if time.monotonic() > deadline:
                break
        if publish_to:
            _publish(editor, publish_to, [step for step in done if step.can_apply])
    return done


def _apply(editor: Editor, connection: Connection, step: Step, *, publishing: bool) -> Step:
    document = dict(step.after or {})
    try:
        with transaction.atomic():
            kind = KINDS[step.kind]
            # Publishing a draft accepts the hint. An admin who has since made an exposed tool a write is not overruled.
            if (
                publishing
                and step.suggests_read
                and not kind.rows().filter(name=step.key, toolsets__isnull=False).exists()
            ):
                document["kind"] = "read"
            if document != step.before:
                editor.put(kind, document, expected_version=step.version)
            ImportedItem.objects.update_or_create(
                connection=connection,
                kind=step.kind,
                source=step.source,
                defaults={"key": step.key, "document": step.offered},
            )
    except Refused as refusal:
        return replace(step, action="skipped", reason=visible(str(refusal).splitlines()[0]))
    return step


def _publish(editor: Editor, name: str, steps: list[Step]) -> None:
    row = TOOLSETS.find(name)
    document: JSON = TOOLSETS.document(row) if row else {"name": name}
    for step in steps:
        document.setdefault(KINDS[step.kind].section, []).append(step.key)
    editor.put(
        TOOLSETS, {key: sorted(set(v)) if key in ("tools", "runbooks", "prompts") else v for key, v in document.items()}
    )


def clear_old_previews() -> None:
    with all_tenants():
        ImportPreview.objects.filter(created_at__lt=timezone.now() - timedelta(days=1)).delete()

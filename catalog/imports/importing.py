"""Carrying out an import's steps, a few at a time, so that no transaction is long and progress can be shown."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.utils import timezone

from catalog.editing.editor import Editor, NeedsReview, Overtaken, Recipe, editing
from catalog.editing.history import versions_of
from catalog.editing.kinds import TOOLS, TOOLSETS
from catalog.editing.kinds.base import Author
from catalog.editing.kinds.imported import fitted
from catalog.imports import pins
from catalog.imports.plans import KINDS, LISTED, Step
from catalog.imports.records import Records
from catalog.models import DeclinedOffer, ImportedItem, ImportPreview
from connectors.models import Connection
from foundation.problems import Invalid, Refused
from foundation.scope import all_tenants
from foundation.text.display import visible
from foundation.text.jsontext import JSON, digest, same

_SECONDS_AT_A_TIME = 3.0


def order(step: Step) -> bool:
    """For sorting. A write is saved after the read that supplies its version."""
    return bool(step.reader)


def apply_some(
    connection: Connection,
    steps: list[Step],
    *,
    by: Author,
    publish_to: str,
    picked: bool,
    propose: Callable[[NeedsReview], object] | None = None,
) -> list[Step]:
    """Apply the first of the steps, at least one, and return what became of each. Unpublished, they are drafts.

    What an admin took out of the toolset is published again only if it was `picked` by name or tick. The steps that
    need a second admin go to `propose` as one change and come back as `waiting`, and the others are applied.
    """
    run = partial(_apply_all, connection=connection, publish_to=publish_to, picked=picked)
    done: list[Step] = []
    try:
        try:
            with editing(by, large=True) as editor:
                done = run(editor, steps, seconds=_SECONDS_AT_A_TIME)
        except Overtaken:
            # A short edit under the lock cannot be, so the import gets on however busy the tenant is.
            with editing(by) as editor:
                done = run(editor, steps, seconds=_SECONDS_AT_A_TIME / 10)
    except NeedsReview as held:
        if propose is None:
            raise
        names, tried = {loosening.tool for loosening in held.loosenings}, steps[: len(done)]
        waiting = [
            step
            for step in tried
            if step.kind == TOOLS.name and not names.isdisjoint((step.key, step.reader or step.key))
        ]
        done = []
        for some in filter(None, ([step for step in tried if step not in waiting], waiting)):
            done += _apply_or_propose(partial(run, steps=some), by, propose)
    return done


def _apply_or_propose(
    run: Callable[[Editor], list[Step]], by: Author, propose: Callable[[NeedsReview], object]
) -> list[Step]:
    done: list[Step] = []
    try:
        with editing(by, large=True) as editor:
            done = run(editor)
    except NeedsReview as held:
        propose(held)
        return [replace(step, action="waiting") if step.can_apply else step for step in done]
    return done


def apply_again(editor: Editor, given: JSON) -> None:
    """For the steps that waited."""
    connection = Connection.objects.select_related("tenant").filter(pk=given["connection"]).first()
    if connection is None:
        raise Refused("The connection has been deleted.")
    steps = [Step(**step) for step in given["steps"]]
    _apply_all(editor, steps, connection=connection, publish_to=given["publish_to"], picked=given["picked"])


def _apply_all(
    editor: Editor,
    steps: list[Step],
    *,
    connection: Connection,
    publish_to: str,
    picked: bool,
    seconds: float = math.inf,
) -> list[Step]:
    done: list[Step] = []
    deadline, row = time.monotonic() + seconds, TOOLSETS.find(publish_to)
    toolset: JSON = TOOLSETS.document(row) if row else {"name": publish_to}
    records, held = Records(connection), set(pins.held().filter(connection=connection).values_list("source", flat=True))
    for name, kind in KINDS.items():
        editor.look_ahead(kind, [step.key for step in steps if step.kind == name and step.action == "new"])
    for step in steps:
        done.append(_apply(editor, connection, step, toolset, records, held, picked=picked))
        if time.monotonic() > deadline:
            break
    records.save()
    if publish_to:
        editor.put(TOOLSETS, toolset)
    given = {"connection": connection.pk, "publish_to": publish_to, "picked": picked}
    editor.recipe = Recipe("import", given | {"steps": list(map(vars, steps[: len(done)]))})
    return done


def _apply(
    editor: Editor, connection: Connection, step: Step, toolset: JSON, records: Records, held: set[str], *, picked: bool
) -> Step:
    """`held` has the server's name of each tool that is held."""
    kind, document, name = KINDS[step.kind], dict(step.after or {}), toolset["name"]
    earlier = records.published_to(step)
    may_release = step.action == "changed" and step.kind == "tool" and document.get("mcp") in held
    try:
        # One put is all or nothing by itself.
        with transaction.atomic() if may_release else nullcontext():
            # Publishing a draft accepts the hint. An admin who has since made an exposed tool a write is not overruled.
            if (
                name
                and not earlier
                and step.suggests_read
                and not kind.rows().filter(name=step.key, toolsets__isnull=False).exists()
            ):
                document = _as_read(document, step.offered or {})
            if step.reader and not records.is_imported_read(step.reader):
                del document["version"]
                note = f"It has no version, as {step.reader} was not imported as a read. Import that, then add one."
                step = replace(step, notes=[*step.notes, note], version_note="", lacks_version=True)
            if step.before is None or not same(document, step.before):
                editor.put(kind, document, expected_version=step.version)
            if may_release:
                shown = digest((step.offered or {}).get(LISTED))
                for pin in pins.held().filter(connection=connection, source=document.get("mcp", "")):
                    if digest(pin.offered) == shown:
                        pins.accept(editor, pin, shown)
    except Refused as refusal:
        return replace(step, action="skipped", reason=visible(str(refusal).splitlines()[0]), notes=[], version_note="")
    records.note(step, sorted({*earlier, name} - {""}))
    if not name or step.key in toolset.get(kind.section, ()):
        return step
    if name in earlier and not picked:
        return replace(step, reason=f"an admin took it out of {name}; name it with --only to publish it again")
    toolset[kind.section] = sorted([*toolset.get(kind.section, ()), step.key])
    return replace(step, is_published=True, reason=step.reason if step.action == "new" else f"published to {name}")


def accept_read_hints(editor: Editor, names: Collection[str]) -> list[str]:
    """Publishing a draft accepts its server's word that it is a read. Returns their names."""
    drafts = {row.name: row for row in TOOLS.rows().filter(name__in=names, toolsets=None).exclude(mcp="")}
    accepted = []
    for record in ImportedItem.objects.filter(kind="tool", key__in=drafts):
        row = drafts[record.key]
        step = Step("new", "tool", record.source, after=(document := TOOLS.document(row)))
        # One that was a read before has been made a write on purpose.
        is_edited = any((old.document or {}).get("kind") == "read" for old in versions_of(TOOLS, row.name))
        if step.suggests_read and record.connection_id == row.connection_id and not (is_edited or record.published_to):
            with suppress(Invalid):
                editor.put(TOOLS, _as_read(document, record.document))
                accepted.append(row.name)
    return accepted


def declined(connection: Connection) -> set[tuple[str, str]]:
    """The kind and source of what an admin has left unticked before, or has imported and may since have deleted."""
    return {
        pair
        for model in (DeclinedOffer, ImportedItem)
        for pair in model.objects.filter(connection=connection).values_list("kind", "source")
    }


def decline(connection: Connection, steps: list[Step]) -> None:
    rows = (DeclinedOffer(connection=connection, kind=step.kind, source=step.source) for step in steps)
    DeclinedOffer.objects.bulk_create(rows, ignore_conflicts=True)


def _as_read(document: JSON, offered: JSON) -> JSON:
    read = {key: value for key, value in document.items() if key != "effect"} | {"kind": "read"}
    return {key: value for key, value in fitted(offered, read).items() if key == "output_schema"} | read


def clear_old_previews() -> None:
    with all_tenants():
        ImportPreview.objects.filter(created_at__lt=timezone.now() - timedelta(days=1)).delete()

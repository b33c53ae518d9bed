"""Holding a tool whose schema or hints its MCP server has changed, until an admin accepts the change."""

from collections.abc import Iterable

from django.db.models import QuerySet
from django.utils import timezone

from audit import log
from audit.actions import Action
from catalog.editing.editor import Editor, Outdated, Recipe, editing
from catalog.editing.kinds import TOOLS
from catalog.editing.kinds.base import Author
from catalog.editing.kinds.imported import DERIVED
from catalog.imports import upstream
from catalog.imports.merging import is_less_safe, updated
from catalog.imports.offers import Offer
from catalog.imports.plans import LISTED, NOTES
from catalog.models import ImportedItem, Pin, Tool
from connectors.models import Connection
from foundation.problems import Invalid, Refused
from foundation.text.credentials import mask_credentials
from foundation.text.jsontext import JSON, digest, same

_WATCHED = ("input_schema", "annotations")
_CONVERTED = (*_WATCHED, "mcp_arguments", "target", "effect")


def watched(document: JSON) -> JSON:
    """A changed description holds nothing: hosts go on getting the pinned one, and the tool does what it did."""
    return {key: document[key] for key in _WATCHED if key in document}


def held() -> QuerySet[Pin]:
    return Pin.objects.filter(held_at__isnull=False).select_related("connection").order_by("held_at", "source")


def tools_of(pin: Pin) -> QuerySet[Tool]:
    return TOOLS.rows().filter(connection=pin.connection_id, mcp=pin.source)


def compare(connection: Connection, offers: Iterable[Offer]) -> list[Pin]:
    """Hold what the server has changed. Returns the pins that were not held before."""
    now = {offer.source: offer.listed for offer in offers if offer.listed is not None}
    if not _outdated(connection, now):
        return []
    newly = []
    with editing(Author(log.SYSTEM, "drift")) as editor:
        for pin in _outdated(connection, now):
            if not tools_of(pin).exists():
                pin.delete()
                continue
            if pin.held_at or not _lists_as(pin.accepted, now[pin.source]):
                pin.offered = now[pin.source]
            if pin.offered is not None and not pin.held_at:
                pin.held_at = timezone.now()
                newly.append(pin)
                changed = [key for key in _WATCHED if not same(pin.accepted.get(key), pin.offered.get(key))]
                for tool in tools_of(pin):
                    editor.note(Action.TOOL_HELD, tool.name, connection=connection.name, changed=changed)
            pin.save()
    return newly


def _outdated(connection: Connection, now: dict[str, JSON]) -> list[Pin]:
    """The pins to make or to change, and those that no tool uses any more."""
    hints = dict(Tool.objects.filter(connection=connection).values_list("mcp", "annotations"))
    pins = {pin.source: pin for pin in Pin.objects.filter(connection=connection)}
    now = {source: offered for source, offered in now.items() if source in hints}
    unused = [pin for source, pin in pins.items() if source not in hints]
    moved = [
        pin
        for s, pin in pins.items()
        if s in now and not _lists_as(pin.offered if pin.held_at else pin.accepted, now[s])
    ]
    missing = now.keys() - pins.keys()
    records = ImportedItem.objects.filter(connection=connection, kind="tool") if missing else ()
    imported = {record.document.get("mcp"): _as_listed(record) for record in records}
    first = [
        Pin(connection=connection, source=s, accepted=imported.get(s) or _at_first_sight(now[s], hints[s]))
        for s in missing
    ]
    return [*unused, *moved, *first]


def _lists_as(pinned: JSON | None, listed: JSON) -> bool:
    """A listing is masked. What an earlier release pinned is not."""
    return same(pinned, listed) or same(mask_credentials(pinned), listed)


def _at_first_sight(offered: JSON, own_hints: JSON) -> JSON:
    """An admin may have written a narrower schema, so the server's is taken as it is. Hints must not have got worse."""
    own = {"annotations": own_hints}
    return offered | own if own_hints and is_less_safe(own, offered) else offered


def release(pin_id: int, shown: str, *, by: Author) -> Pin:
    """Accept one held change, as an edit of its own."""
    with editing(by) as editor:
        return release_in(editor, {"pin": pin_id, "shown": shown})


def release_in(editor: Editor, given: JSON) -> Pin:
    editor.recipe = Recipe("release", given)
    pin = held().filter(pk=given["pin"]).first()
    if pin is None:
        raise Refused("That tool is no longer held.")
    accept(editor, pin, given["shown"])
    return pin


def accept(editor: Editor, pin: Pin, shown: str) -> None:
    """Take the change into each tool, where an admin has not edited the same value. `shown` is its digest."""
    if pin.held_at is None or digest(pin.offered) != shown:
        raise Outdated(f"The change to {pin.source} is not the one that you saw. Look again.")
    record = ImportedItem.objects.filter(connection=pin.connection_id, kind="tool", source=pin.source).first()
    for row in tools_of(pin):
        tool = TOOLS.document(row)
        own_record = record if record and record.key == row.name else None
        # A tool from a bundle may have the server's schema just as it was listed.
        is_as_listed = same(tool.get("input_schema"), pin.accepted.get("input_schema"))
        if own_record and same(_as_listed(own_record), pin.accepted):
            base = own_record.document
        else:
            base = pin.accepted if is_as_listed else _converted(pin.accepted, tool, or_as_listed=True)
        offered = {key: value for key, value in base.items() if key not in _CONVERTED} | _converted(pin.offered, tool)
        if not own_record:
            base, offered = ({k: v for k, v in d.items() if k not in DERIVED} for d in (base, offered))
        theirs = {key: value for key, value in offered.items() if key not in (NOTES, LISTED)}
        editor.put(TOOLS, updated(tool, base, theirs, as_write=is_less_safe(pin.accepted, pin.offered))[0])
        editor.note(Action.TOOL_RELEASED, row.name, connection=pin.connection.name)
        if own_record:
            kept = {key: value for key, value in own_record.document.items() if key not in _CONVERTED}
            own_record.document = {NOTES: []} | kept | theirs | {LISTED: pin.offered}
            own_record.save()
    pin.accepted, pin.offered, pin.held_at = pin.offered, None, None
    pin.save()


def _converted(listed: JSON, tool: JSON, *, or_as_listed: bool = False) -> JSON:
    """The tool's arguments keep their names, since its rules use them."""
    try:
        return upstream.conversion(tool["mcp"], tool.get("title", ""), listed, upstream.names_in(tool))[0]
    except Invalid as error:
        if or_as_listed:
            return listed
        raise Refused(f"The server's new schema for {tool['mcp']} cannot be used: {error.problems[0]}.") from None


def _as_listed(record: ImportedItem) -> JSON:
    """Earlier releases imported a schema unchanged."""
    return dict(record.document.get(LISTED, watched(record.document)))

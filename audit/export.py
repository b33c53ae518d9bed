"""The log as a file, a page of lines at a time. Each export is recorded before its first line."""

import csv
import io
import re
from collections.abc import Iterator

from django.db.models import QuerySet

from audit import chain, log
from audit.actions import Action
from audit.models import Event
from audit.signatures import NotVerified
from audit.verification import Verification
from foundation.db.paging import newest_first
from foundation.scope import current_tenant, tenant_scope
from foundation.text.jsontext import JSON, canonical

_PAGE = 1000
_COLUMNS = ("seq", "at", "action", "actor", "client", "subject", "target", "operation", "outcome", "data", "hash")
_FORMULA = re.compile(r"\s*[=+\-@]")
# Where the comma is the decimal sign, a spreadsheet starts a new cell at a semicolon, even inside quotes.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@])')


def export(*, by: str) -> Iterator[str]:
    """The whole chain as JSON Lines, ending in a signed checkpoint."""
    log.record(log.Entry(Action.AUDIT_EXPORTED, actor=by, data={"format": "jsonl"}))
    return _chain(Verification.begin())


def _chain(verification: Verification) -> Iterator[str]:
    # The events are evidence, so they are all written out, even those of a broken chain.
    while not verification.is_done:
        yield "".join(link.line + "\n" for link in verification.next_page())
    try:
        checkpoint = verification.checkpoint()
    except NotVerified as finding:
        yield canonical({"type": chain.BROKEN, "detail": str(finding)}) + "\n"
        raise
    yield canonical(checkpoint) + "\n"


def export_csv(events: QuerySet[Event], *, by: str, filters: JSON) -> Iterator[str]:
    """These events for a spreadsheet, newest first. The file cannot be verified."""
    asked = {name: str(value) for name, value in filters.items()}
    log.record(log.Entry(Action.AUDIT_EXPORTED, actor=by, data={"format": "csv", "filters": asked}))
    return _table(events, current_tenant())


def _table(events: QuerySet[Event], tenant: str) -> Iterator[str]:
    # Without the byte order mark, Excel would not read the file as UTF-8.
    yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"
    after = None
    while True:
        with tenant_scope(tenant):
            page = list(newest_first(events, "at", after=after)[:_PAGE])
        if not page:
            return
        after = page[-1].at, page[-1].pk
        text = io.StringIO()
        csv.writer(text).writerows([_cell(row[name]) for name in _COLUMNS] for row in map(Event.as_json, page))
        yield text.getvalue()


def _cell(value: object) -> str:
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", value if isinstance(value, str) else canonical(value))
    return f"'{text}" if _FORMULA.match(text) else text

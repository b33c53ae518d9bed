"""The one way to change what a tenant curates. Bundles, console forms and the API all come through here."""

import copy
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Max, ProtectedError

from audit import log
from audit.actions import Action
from catalog.editing.changes import Change, net
from catalog.editing.kinds import GROUPS, TOOLSETS
from catalog.editing.kinds.base import Author, Kind
from catalog.editing.review.loosening import Loosening, is_reviewing, loosenings
from catalog.formats.specs import place
from catalog.models import Version
from foundation.problems import Refused
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON
from tenants import curation, revisions
from tenants.models import EVERYONE, Group, Tenant
from tenants.signals import loosened_without_review

_MAX_SECONDS = 3


class Outdated(Refused):
    """The editor did not start from the item's current version."""


class Recipe(NamedTuple):
    """How to make an edit again. `gateway.changes.recipes` has a function for each name."""

    name: str
    data: Any


class NeedsReview(Exception):
    """The edit was rolled back, because it must wait for a second admin. `gateway.changes` takes it from here.

    It is not a refusal, so it passes through views and their transactions to the console's and the API's handlers.
    """

    def __init__(self, editor: "Editor") -> None:
        super().__init__("This change needs a second admin.")
        self.by, self.changes, self.loosenings = editor.by, net(editor.changes), editor.loosenings()
        self.recipe = editor.recipe or Recipe("edits", editor.steps)


class Editor:
    """Each change gets a version and an audit event. Get an editor from `editing`."""

    def __init__(self, by: Author) -> None:
        self.by = by
        self.changes: list[Change] = []
        # Each put or removal that changed something, as it was asked for. They may hold secrets.
        self.steps: list[tuple[str, str, Any]] = []
        # For an edit that does more than its steps.
        self.recipe: Recipe | None = None
        self.is_reviewed = by.is_admin and is_reviewing()
        self._loosenings: list[Loosening] | None = None
        self.entries: list[log.Entry] = []
        self.changes_catalog = False
        self.changed_users: set[int] = set()
        self.mentioned_groups: set[str] = set()
        self.required_groups: set[str] = set()
        self._edit = curation.Edit(by.name, self.entries)
        self._started = time.monotonic()

    def put(self, kind: Kind[Any, Any], document: Any, *, expected_version: int | None = None) -> Any:
        """Create or replace an item, and return its row. An `expected_version` of 0 means that it must be new."""
        self._keep_time()
        spec = kind.spec.parse(document)
        key = getattr(spec, kind.key)
        row = kind.find(key)
        _require_version(kind, key, row, expected_version)
        self._note_groups(kind, spec)
        before, hidden = (kind.document(row), kind.hidden(row)) if row else (None, kind.hidden(kind.model()))
        row = row or kind.model()
        in_request = kind.hidden_in_request(row)
        with place(), transaction.atomic(), curation.storing(self._edit):
            kind.store(row, spec, self.by)
            after, new_secret = kind.document(row), hidden != kind.hidden(row)
            if row.version == 0 or new_secret or not is_unchanged(before, after):
                secrets = {"new_secret": new_secret, "alters_request": in_request != kind.hidden_in_request(row)}
                row.version = self._record(kind, row, key, before if row.version else None, after, **secrets)
                kind.model._default_manager.filter(pk=row.pk).update(version=row.version)
                self.steps.append(("put", kind.name, copy.deepcopy(document)))
        return row

    def keep(self, kind: Kind[Any, Any], document: JSON) -> None:
        """As `put`, for a document that is known to be the stored one."""
        self._note_groups(kind, kind.spec.parse(document))

    def remove(self, kind: Kind[Any, Any], key: str, *, expected_version: int | None = None) -> None:
        self._keep_time()
        row = kind.find(key)
        if row is None:
            raise Refused(f"There is no {kind.name} {key!r}.")
        _require_version(kind, key, row, expected_version)
        kind.before_removal(row, self.by)
        for toolset in row.toolsets.all() if hasattr(row, "toolsets") else ():
            document = TOOLSETS.document(toolset)
            document[kind.section].remove(key)
            self.put(TOOLSETS, document)
        before = kind.document(row)
        try:
            with curation.storing(self._edit):
                row.delete()
        except ProtectedError as error:
            users = ", ".join(sorted(map(str, error.protected_objects)))
            raise Refused(f"The {kind.name} {key} is still used by {users}.") from None
        self._record(kind, row, key, before, None)
        self.steps.append(("remove", kind.name, key))

    def remove_all(self, kind: Kind[Any, Any], rows: Iterable[Any], *, expected_version: int | None = None) -> None:
        """A write goes before the reads that supply its version and its preview."""
        for row in sorted(rows, key=lambda row: getattr(row, "kind", "") != "write"):
            self.remove(kind, kind.key_of(row), expected_version=expected_version)

    def note(self, action: Action, subject: str, **data: Any) -> None:
        """Record a change that affects calls but is not in any document, such as holding a tool."""
        self.entries.append(log.Entry(action, actor=self.by.name, subject=subject, data=data))
        self.changes_catalog = True

    def loosenings(self) -> list[Loosening]:
        """How the finished edit could let a write happen with fewer people. Call it before the transaction ends."""
        if self._loosenings is None:
            is_checked = self.by.is_admin and self.changes
            self._loosenings = (
                loosenings(self.changes, author=self.by.name, was_reviewing=self.is_reviewed) if is_checked else []
            )
        return self._loosenings

    def _keep_time(self) -> None:
        """On SQLite an edit holds the only write lock, so a tenant's admin may not hold it for long."""
        if not (self.by.is_operator or self.by.reviewer) and time.monotonic() - self._started > _MAX_SECONDS:
            raise Refused("This is too large for one edit, so nothing was saved. Split it, or ask the operator.")

    def _note_groups(self, kind: Kind[Any, Any], spec: Any) -> None:
        self.required_groups.update(kind.required_groups(spec))
        self.ensure_groups(kind.mentioned_groups(spec))

    def ensure_groups(self, names: list[str]) -> None:
        if new := set(names) - self.mentioned_groups - {EVERYONE}:
            self.mentioned_groups |= new
            for name in sorted(new - set(Group.objects.filter(name__in=new).values_list("name", flat=True))):
                self.put(GROUPS, {"name": name})

    def _record(
        self,
        kind: Kind[Any, Any],
        row: Any,
        key: str,
        before: JSON | None,
        after: JSON | None,
        **secrets: bool,
    ) -> int:
        # Numbers go on after a deletion, so a name and a number never mean two different things.
        number = 1 + Version.objects.filter(kind=kind.name, key=key).aggregate(n=Max("number", default=0))["n"]
        shown = [document and kind.for_log(document) for document in (before, after)]
        change = Change(kind.name, key, number, shown[0], shown[1], **secrets)
        Version.objects.create(
            kind=kind.name, key=key, number=number, document=after, author=self.by.name, via=self.by.via
        )
        data = {"via": self.by.via, "version": number, "before": change.before, "after": change.after}
        data |= {"reviewed_by": self.by.reviewer} if self.by.reviewer else {}
        data |= {"secret_changed": True} if change.new_secret else {}
        self.entries.append(log.Entry(kind.audit_actions[change.action], actor=self.by.name, subject=key, data=data))
        self.entries += [log.Entry(action, self.by.name, subject=key) for action in kind.further_actions(before, after)]
        self.changes.append(change)
        self.changes_catalog |= kind.is_compiled
        if user_id := kind.user_id_of(row):
            self.changed_users.add(user_id)
        return int(number)


def is_unchanged(before: Any, after: Any) -> bool:
    """As they are stored. To Python, false is the same as 0, and the order of a schema's properties is nothing."""
    return json.dumps(before) == json.dumps(after)


def add_tenant(slug: str) -> None:
    """If there is none of this name. The edit that gives it its settings must follow in the same transaction."""
    with curation.storing(curation.Edit(log.SYSTEM, [])):
        if Tenant.objects.get_or_create(slug=slug)[1]:
            log.begin()


@contextmanager
def editing(by: Author, *, dry_run: bool = False) -> Iterator[Editor]:
    """Edit the tenant in scope, all or nothing, one editor at a time. A dry run is an edit that is rolled back.

    Raises NeedsReview, with nothing saved, if the edit must wait for a second admin.
    """
    with transaction.atomic():
        tenant = Tenant.objects.filter(slug=current_tenant())
        tenant.select_for_update(no_key=True).get()
        editor = Editor(by)
        yield editor
        if dry_run:
            transaction.set_rollback(True)
        elif editor.entries:
            unreviewed = [] if by.reviewer else [loosening.sentence for loosening in editor.loosenings()]
            if unreviewed and editor.is_reviewed:
                raise NeedsReview(editor)
            if unreviewed:
                data = {"via": by.via, "loosenings": unreviewed}
                editor.entries.append(log.Entry(Action.CHANGE_UNREVIEWED, actor=by.name, data=data))
            revisions.advance(catalog=editor.changes_catalog, users=editor.changed_users)
            # Last, because the tenant's calls wait from here until the commit.
            log.record(*editor.entries)
            if unreviewed:
                loosened_without_review.send(None, by=by.name, loosenings=unreviewed)


def _require_version(kind: Kind[Any, Any], key: str, row: Any, expected: int | None) -> None:
    if expected is None or expected == (row.version if row else 0):
        return
    if expected == 0:
        raise Refused(f"There already is a {kind.name} {key!r}.")
    state = f"saved as version {row.version}" if row else "deleted"
    raise Outdated(f"Someone else changed this {kind.name} after you opened it: it was {state}. Open it again.")

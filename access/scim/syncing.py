"""From the directory's users and groups to members.

Whoever has a SCIM token can say anything, so its edits are checked as an admin's are. What would need a second admin
is held back until an admin asks for it as an edit of their own. A deactivation is never held back.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import takewhile

from django.db import transaction
from django.db.models import QuerySet

from access.models import ExternalIdentity, ScimGroup, ScimUser
from access.people.mappings import KEYS, Rights, keeping_an_admin, rights_for
from catalog.editing.editor import Editor, NeedsReview, editing
from catalog.editing.history import versions_of
from catalog.editing.kinds import MEMBERS
from catalog.editing.kinds.base import DIRECTORY, Author
from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.scope import all_tenants, tenant_scope
from foundation.text.jsontext import JSON
from tenants.models import EVERYONE, Role

_AT_A_TIME = 25
_READ_AT_A_TIME = 100

# A user, with their member's document as it is and as it would be.
Held = tuple[ScimUser, JSON, JSON]


class _Extent(IntEnum):
    """How much of what the directory says about someone is carried over."""

    ALL = 0
    LOSSES = 1
    DEACTIVATION = 2


def is_mapped(group: ScimGroup, providers: Iterable[IdentityProvider]) -> bool:
    return any(group.names & {*provider.groups, *provider.roles} for provider in providers)


def _given(user: ScimUser, providers: list[IdentityProvider]) -> Rights:
    """A group that an identity provider's mappings name gives what they say. Any other gives a group of its name."""
    given: Rights = {key: set() for key in KEYS}
    for group in user.groups.all():
        mapped = [rights_for(p, group.names) for p in providers if group.names & {*p.groups, *p.roles}]
        for rights in mapped or [{"groups": {group.group} - {EVERYONE}, "roles": set()}]:
            given = {key: given[key] | rights[key] for key in KEYS}
    return given


def _wanted(user: ScimUser, stored: JSON | None, given: Rights, extent: _Extent) -> JSON:
    now = stored or {"deactivated": extent != _Extent.ALL}
    document: JSON = {"email": user.address}
    for key in KEYS:
        held, earlier = set(now.get(key, ())), set(user.granted.get(key, ()))
        choices = {_Extent.ALL: held - earlier | given[key], _Extent.LOSSES: held - (earlier - given[key])}
        document[key] = sorted(choices.get(extent, held))
    is_out = now.get("deactivated", False) and not (
        extent == _Extent.ALL and _is_the_directorys_doing(document["email"])
    )
    document["deactivated"] = is_out or not user.is_active
    return keeping_an_admin(document) if Role.ADMIN in now.get("roles", ()) else document


def _is_the_directorys_doing(email: str) -> bool:
    """It brings back only someone whom it had deactivated, so an admin's own deactivation stays."""
    since = list(takewhile(lambda old: (old.document or {}).get("deactivated"), versions_of(MEMBERS, email).iterator()))
    return bool(since) and since[-1].via == DIRECTORY


def _carry_over(editor: Editor, user: ScimUser, providers: list[IdentityProvider], extent: _Extent) -> None:
    """The rights of someone who is inactive stay as they are, and are looked at when they come back."""
    given, extent = _given(user, providers), extent if user.is_active else _Extent.DEACTIVATION
    if user.address:
        member = MEMBERS.find(user.address)
        editor.put(MEMBERS, _wanted(user, MEMBERS.document(member) if member else None, given, extent))
    if not user.is_active and user.external_id:
        # They may sign in under another address than the directory has for them.
        for identity in ExternalIdentity.objects.filter(subject=user.external_id):
            editor.put(MEMBERS, MEMBERS.document(identity.member) | {"deactivated": True})
    is_whole = extent == _Extent.ALL
    granted = {key: sorted(given[key].union(() if is_whole else user.granted.get(key, ()))) for key in KEYS}
    ScimUser.objects.filter(pk=user.pk).update(granted=granted, is_due=False, is_held=user.is_active and not is_whole)


def catch_up(by: Author) -> None:
    """In short transactions. It also finishes what an interrupted request left."""
    extents: dict[str, _Extent] = {}
    due = ScimUser.objects.filter(is_due=True).order_by("is_active", "pk").prefetch_related("groups")
    while due.exists():
        try:
            with editing(by) as editor:
                providers = list(IdentityProvider.objects.all())
                for user in due[:_AT_A_TIME]:
                    try:
                        _carry_over(editor, user, providers, extents.get(user.address or "", _Extent.ALL))
                    except Refused:
                        # As with too many groups. It must not keep anyone else from being deactivated.
                        _carry_over(editor, user, providers, _Extent.DEACTIVATION)
        except NeedsReview as review:
            for address in {loosening.person for loosening in review.loosenings}:
                extents[address] = _Extent(extents.get(address, _Extent.ALL) + 1)


def catch_up_everywhere() -> None:
    with all_tenants():
        behind = set(ScimUser.objects.filter(is_due=True).values_list("tenant", flat=True))
    for tenant in behind:
        with tenant_scope(tenant):
            catch_up(Author("SCIM", DIRECTORY))


def let_go(editor: Editor, user: ScimUser) -> None:
    """The user was deleted, or has another address. Their member stays, deactivated, for an admin to remove."""
    if member := user.address and MEMBERS.find(user.address):
        editor.put(MEMBERS, MEMBERS.document(member) | {"deactivated": True})
        ExternalIdentity.objects.filter(member=member).delete()
    user.granted = {}


def held(most: int) -> list[Held]:
    """The first of those of whom something is held back. Whoever turns out to have it all is not looked at again."""
    found: list[Held] = []
    flagged = _flagged()
    while len(found) < most and (users := list(flagged[:_READ_AT_A_TIME])):
        found += (some := list(_held_among(users)))
        if settled := {user.pk for user in users} - {user.pk for user, _, _ in some}:
            with transaction.atomic():
                # Once they are locked, the directory cannot ask for more in between.
                locked = list(_flagged().filter(pk__in=settled).select_for_update())
                settled -= {user.pk for user, _, _ in _held_among(locked)}
                ScimUser.objects.filter(pk__in=settled & {user.pk for user in locked}).update(is_held=False)
        flagged = _flagged().filter(name__gt=users[-1].name)
    return found[:most]


def _held_among(users: list[ScimUser]) -> Iterator[Held]:
    providers, addresses = list(IdentityProvider.objects.all()), [user.address for user in users]
    members = {MEMBERS.key_of(member): member for member in MEMBERS.rows().filter(user__email__in=addresses)}
    for user in users:
        if member := members.get(user.address or ""):
            stored = MEMBERS.document(member)
            wanted = _wanted(user, stored, _given(user, providers), _Extent.ALL)
            if any((stored.get(key) or None) != (value or None) for key, value in wanted.items()):
                yield user, stored, wanted


def _flagged() -> QuerySet[ScimUser]:
    return ScimUser.objects.filter(is_held=True).order_by("name").prefetch_related("groups")


def apply_held(addresses: Iterable[str], *, by: Author) -> int:
    """As an admin's own edit, so it raises NeedsReview."""
    with editing(by, large=True) as editor:
        for _, _, wanted in list(_held_among(list(_flagged().filter(address__in=set(addresses))))):
            editor.put(MEMBERS, wanted)
    return len(editor.changes)


def follow_mappings(**_: object) -> None:
    """An identity provider's mappings have changed, so every user is looked at again."""
    ScimUser.objects.update(is_due=True)

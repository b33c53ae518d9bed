"""Who is acting, with the rights they hold right now. Nothing here is cached."""

from dataclasses import dataclass
from typing import Any

from foundation.scope import all_tenants
from tenants.models import EVERYONE, Member, Role, Tenant, User


@dataclass(frozen=True)
class Actor:
    """An active member of a tenant that is not suspended."""

    tenant: str
    member_id: int
    user_id: int
    email: str
    roles: frozenset[str]
    groups: frozenset[str]
    # The tenant's revision when these rights were read. It picks the catalog that goes with them.
    revision: int
    # For a service account, the user who owns it.
    owner_id: int | None = None

    def has_role(self, *roles: str) -> bool:
        return not self.roles.isdisjoint(roles)


@dataclass(frozen=True)
class Principal:
    """An actor, the client it acts through, and the toolset that its endpoint is limited to, if any."""

    actor: Actor
    client_id: str
    client_name: str
    toolset: str = ""


def actors(**conditions: Any) -> list[Actor]:
    """The actors among the members in scope that meet the conditions."""
    rows = Member.objects.filter(user__is_active=True, tenant__suspended=False, **conditions).values(
        "pk",
        "tenant_id",
        "owner_id",
        "user_id",
        "user__email",
        "tenant__revision",
        "groups__name",
        *(f"is_{r}" for r in Role),
    )
    return _with_active_owners(_assemble(rows))


def _with_active_owners(found: list[Actor]) -> list[Actor]:
    """A service account works only while someone answers for it."""
    if not (owners := {actor.owner_id for actor in found if actor.owner_id}):
        return found
    present = set(Member.objects.filter(user_id__in=owners, user__is_active=True).values_list("tenant_id", "user_id"))
    return [actor for actor in found if not actor.owner_id or (actor.tenant, actor.owner_id) in present]


def _assemble(rows: Any) -> list[Actor]:
    members = {}
    groups: dict[int, set[str]] = {}
    for row in rows:
        members[row["pk"]] = row
        groups.setdefault(row["pk"], {EVERYONE}).add(row["groups__name"] or EVERYONE)
    return [
        Actor(
            tenant=row["tenant_id"],
            member_id=key,
            user_id=row["user_id"],
            email=row["user__email"],
            roles=frozenset(role for role in Role.values if row[f"is_{role}"]),
            groups=frozenset(groups[key]),
            revision=row["tenant__revision"],
            owner_id=row["owner_id"],
        )
        for key, row in members.items()
    ]


def actor_for(user_id: int) -> Actor | None:
    return next(iter(actors(user_id=user_id)), None)


def tenants_of(user: User) -> list[Tenant]:
    """Those that the user has joined come first, so that no admin can make theirs someone's default."""
    with all_tenants():
        members = Member.objects.filter(user=user, tenant__suspended=False).select_related("tenant")
        ordered = list(members.order_by("-has_joined", "tenant__name", "tenant_id"))
    for member in ordered:
        member.tenant.is_joined = member.has_joined
    return [member.tenant for member in ordered]


def join(actor: Actor) -> None:
    Member.objects.filter(pk=actor.member_id, has_joined=False).update(has_joined=True)

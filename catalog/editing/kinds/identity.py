"""Identity providers and service accounts."""

from typing import Annotated, Any, Literal

from django.db.models import QuerySet
from pydantic import AfterValidator, Field

from catalog.editing.kinds.base import Author, Kind
from catalog.editing.kinds.people import GroupNames, MemberKind
from catalog.editing.kinds.secrets import SecretSpec, store_secret, without_variable
from catalog.formats.specs import Email, Line, Name, Spec, WebUrl, duration, place, shaped
from connectors.models import IdentityProvider
from foundation.net.origin import is_loopback
from foundation.problems import FieldPath, Invalid
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON
from tenants.models import SERVICE_DOMAIN, Group, Member, ServiceAccount, User
from tenants.signals import sign_in_changing


def _issuer(url: str) -> str:
    if "?" in url or not (url.startswith("https://") or is_loopback(url)):
        raise ValueError("an issuer is an https:// URL with no query")
    return url.rstrip("/")


class IdentityProviderSpec(SecretSpec):
    name: Name
    issuer: Annotated[WebUrl, AfterValidator(_issuer)]
    client_id: Annotated[Line, Field(min_length=1)]
    scopes: Line = "openid email profile"
    groups_claim: Line = "groups"
    # From a group at the provider to groups and roles here.
    groups: dict[Line, GroupNames] = Field(default={}, max_length=200)
    roles: dict[Line, list[Literal["admin", "approver", "auditor"]]] = Field(default={}, max_length=200)
    create_members: bool = False
    enforces_second_factor: bool = False
    confirm_within: Annotated[str, duration("5m", "90d")] = "24h"


class IdentityProviderKind(Kind[IdentityProvider, IdentityProviderSpec]):
    name = "identity_provider"
    is_compiled = False
    columns = (
        *("name", "issuer", "client_id", "scopes", "groups_claim", "groups", "roles"),
        *("create_members", "enforces_second_factor", "confirm_within"),
    )
    model = IdentityProvider
    spec = IdentityProviderSpec

    def references(self, row: IdentityProvider) -> JSON:
        return {"secret_env": row.secret_env or None}

    def for_admins(self, document: JSON) -> JSON:
        return without_variable(document)

    def hidden(self, row: IdentityProvider) -> Any:
        return row.secret

    def secrets(self, row: IdentityProvider) -> dict[FieldPath, bool]:
        return {("secret",): row.has_secret}

    def mentioned_groups(self, spec: IdentityProviderSpec) -> list[str]:
        return [name for names in spec.groups.values() for name in names]

    def store(self, row: IdentityProvider, spec: IdentityProviderSpec, by: Author) -> None:
        before = (row.issuer, row.client_id, row.scopes, row.groups_claim, row.secret)
        store_secret(row, spec, by, keep=row.issuer == spec.issuer)
        if by.is_admin and before != (spec.issuer, spec.client_id, spec.scopes, spec.groups_claim, row.secret):
            row.is_proven = False
        stops_enforcing = row.enforces_second_factor and not spec.enforces_second_factor
        super().store(row, spec, by)
        if stops_enforcing and by.is_admin:
            with place("enforces_second_factor"):
                sign_in_changing.send(None)

    def dependants(self, row: IdentityProvider) -> list[str]:
        return [
            *super().dependants(row),
            "Those who sign in with it will need a password, which they can set by email.",
        ]


class ServiceAccountSpec(Spec):
    name: Annotated[str, shaped(r"[a-z0-9][a-z0-9_-]{0,39}", "use up to 40 lower-case letters, digits and hyphens")]
    owner: Email
    # Never approver: only people decide.
    roles: list[Literal["admin", "auditor"]] = []
    groups: GroupNames = []


class ServiceAccountKind(Kind[ServiceAccount, ServiceAccountSpec]):
    name = "service_account"
    is_compiled = False
    columns = ()
    model = ServiceAccount
    spec = ServiceAccountSpec

    def rows(self) -> QuerySet[ServiceAccount]:
        accounts = ServiceAccount.objects.filter(owner__isnull=False).select_related("user", "owner")
        return accounts.prefetch_related("groups").order_by("user__email")

    def user_id_of(self, row: ServiceAccount) -> int:
        return row.user_id

    def find(self, key: str) -> ServiceAccount | None:
        return self.rows().filter(user__email=service_address(key)).first()

    def key_of(self, row: ServiceAccount) -> str:
        return row.user.email.partition("@")[0]

    def references(self, row: ServiceAccount) -> JSON:
        return MemberKind().references(row) | {"name": self.key_of(row), "owner": str(row.owner)}

    def mentioned_groups(self, spec: ServiceAccountSpec) -> list[str]:
        return spec.groups

    def store(self, row: ServiceAccount, spec: ServiceAccountSpec, by: Author) -> None:
        # An owner who has left may stay named. The account then does not work.
        if str(row.owner) != spec.owner:
            owner = Member.objects.filter(user__email=spec.owner, owner=None).first()
            if owner is None:
                raise Invalid.at("owner", message=f"{spec.owner} is not a person who is a member of this tenant")
            row.owner = owner.user
        row.user = User.objects.for_email(service_address(spec.name))
        row.is_admin, row.is_auditor = "admin" in spec.roles, "auditor" in spec.roles
        row.save()
        row.groups.set(Group.objects.filter(name__in=spec.groups))


def service_address(name: str) -> str:
    return f"{name}@{current_tenant()}.{SERVICE_DOMAIN}"

"""From a provider's claims to a member of the provider's tenant."""

from django.utils import timezone

from access.models import ExternalIdentity, ScimGroup, ScimUser
from access.people.mappings import KEYS, keeping_an_admin, rights_for
from access.sso import confirming
from access.sso.claims import Claims
from audit import log
from audit.actions import Action
from catalog.editing.editor import editing
from catalog.editing.kinds import MEMBERS
from catalog.editing.kinds.base import Author
from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from tenants.models import Member

_TOO_MANY = (
    "The provider left out the groups, because there are too many, so roles and groups were left as they were. "
    "Have it send only the groups that are assigned to Signalbox."
)
_NO_GROUPS = (
    "The provider sent no groups. Either there are none any more, or it is not set up to send them. "
    "Roles and groups were left as they were."
)
_LAST_ADMIN = "The provider no longer gives the admin role. It was kept, because there is no other admin."


def identity_for(claims: Claims, refresh_token: str | None) -> ExternalIdentity:
    """Find or create the member, bring their mapped rights up to date, and note the provider's word. Raises Refused."""
    provider = claims.provider
    with editing(Author(f"identity provider {provider.name}", "sso")) as editor:
        identity = ExternalIdentity.objects.filter(issuer=provider.issuer, subject__in=claims.subjects).first()
        email = identity.member.user.email if identity else _address(claims)
        member = MEMBERS.find(email)
        _require_admitted(claims, email, member, is_known=identity is not None)
        document, problem = _mapped(claims, MEMBERS.document(member) if member else {"email": email})
        identity = identity or ExternalIdentity(issuer=provider.issuer)
        identity.member, identity.subject = editor.put(MEMBERS, document), claims.subjects[0]
        if problem and problem != identity.problem:
            editor.entries.append(
                log.Entry(Action.MAPPING_SKIPPED, editor.by.name, subject=email, data={"detail": problem})
            )
        identity.problem = problem
        # A provider leaves the claim out for someone with no groups, so those rights may have ended. An admin is let
        # in all the same, or one wrong setting would lock them all out.
        is_doubtful = problem == _NO_GROUPS and not identity.member.is_admin
        if not is_doubtful:
            identity.confirmed_at, identity.refresh_token = timezone.now(), refresh_token or identity.refresh_token
        identity.save()
        confirming.set_deadlines(identity.member)
    if is_doubtful:
        raise Refused(f"{_NO_GROUPS} Ask an admin to correct the provider, or to take away what it had given you.")
    return identity


def _address(claims: Claims) -> str:
    """A directory that provisions by Entra's object ID has said whose it is."""
    provisioned = ScimUser.objects.filter(external_id=claims.subjects[0]).values_list("address", flat=True)
    return provisioned.first() or claims.verified_email


def _require_admitted(claims: Claims, email: str, member: Member | None, *, is_known: bool) -> None:
    provider = claims.provider
    if member is None and not (
        provider.create_members and (claims.groups or set()) & {*provider.groups, *provider.roles}
    ):
        raise Refused(f"{email} is not a member of this tenant. Ask an admin to add you.")
    if member and member.deactivated:
        raise Refused(f"{email} is deactivated in this tenant.")
    if member and not is_known and member.identities.filter(issuer=provider.issuer).exists():
        raise Refused(f"{email} belongs to another account at the provider. An admin can remove and re-add it.")


def _mapped(claims: Claims, document: JSON) -> tuple[JSON, str]:
    """The member's new document, and why the mappings were not followed, if they were not."""
    if ScimGroup.objects.exists() and ScimUser.objects.filter(address=document["email"]).exists():
        return document, ""
    managed = rights_for(claims.provider)
    if claims.groups is None:
        if claims.has_too_many_groups:
            return document, _TOO_MANY * any(managed.values())
        return document, _NO_GROUPS * any(not managed[key].isdisjoint(document.get(key, ())) for key in KEYS)
    given = rights_for(claims.provider, claims.groups)
    # The provider controls the groups and roles in its mapping. Admins control the rest.
    wanted = document | {key: sorted(set(document.get(key, ())) - managed[key] | given[key]) for key in KEYS}
    kept = keeping_an_admin(wanted)
    return kept, _LAST_ADMIN * (kept != wanted)


def note_sign_in(identity: ExternalIdentity, claims: Claims) -> None:
    ExternalIdentity.objects.filter(pk=identity.pk).update(names_second_factor=claims.names_second_factor)
    if identity.member.is_admin:
        IdentityProvider.objects.filter(pk=claims.provider.pk).update(is_proven=True)

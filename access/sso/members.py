"""From a provider's claims to a member of the provider's tenant."""

from typing import Any

from access.models import ExternalIdentity
from catalog.editing.editor import editing
from catalog.editing.kinds import MEMBERS
from catalog.editing.kinds.base import Author
from connectors.models import IdentityProvider
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from tenants.models import Member

_SECOND_FACTORS = ("mfa", "otp", "hwk")


def member_for(provider: IdentityProvider, claims: JSON) -> Member:
    """Find or create the member, and bring their mapped groups and roles up to date. Raises Refused."""
    subject, theirs = str(claims["sub"]), _strings(claims.get(provider.groups_claim))
    if not (subject.isprintable() and 0 < len(subject) <= 255):
        raise Refused("The provider sent a subject that cannot be used.")
    with editing(Author(f"identity provider {provider.name}", "sso")) as editor:
        known = ExternalIdentity.objects.filter(issuer=provider.issuer, subject=subject).first()
        email = known.member.user.email if known else _email(claims)
        member = MEMBERS.find(email)
        if member is None and not (provider.create_members and theirs & {*provider.groups, *provider.roles}):
            raise Refused(f"{email} is not a member of this tenant. Ask an admin to add you.")
        if not known and member and member.identities.filter(issuer=provider.issuer).exists():
            raise Refused(f"{email} belongs to another account at the provider. An admin can remove and re-add it.")
        document: JSON = MEMBERS.document(member) if member else {"email": email}
        for key, mapping in (("groups", provider.groups), ("roles", provider.roles)):
            # The provider controls the groups and roles in its mapping. Admins control the rest.
            managed = {name for names in mapping.values() for name in names}
            given = {name for group in theirs for name in mapping.get(group, ())}
            document[key] = sorted(set(document.get(key, ())) - managed | given)
        saved: Member = editor.put(MEMBERS, document)
        if not known:
            ExternalIdentity.objects.create(member=saved, issuer=provider.issuer, subject=subject)
    return saved


def used_second_factor(provider: IdentityProvider, claims: JSON) -> bool:
    return provider.enforces_second_factor or not _strings(claims.get("amr")).isdisjoint(_SECOND_FACTORS)


def _email(claims: JSON) -> str:
    email = claims.get("email")
    if not isinstance(email, str) or not email.isprintable() or claims.get("email_verified") in (False, "false"):
        raise Refused("The provider did not send a verified email address.")
    return email.strip().lower()


def _strings(claim: Any) -> set[str]:
    return {item for item in (claim if isinstance(claim, list) else [claim]) if isinstance(item, str)}

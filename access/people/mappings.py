"""From a person's groups at an identity provider to their groups and roles here."""

from collections.abc import Collection

from connectors.models import IdentityProvider
from foundation.text.jsontext import JSON
from tenants.actors import active_admins
from tenants.models import Role

KEYS = ("groups", "roles")
Rights = dict[str, set[str]]


def rights_for(provider: IdentityProvider, theirs: Collection[str] | None = None) -> Rights:
    """What these groups give. With None, all that the provider decides."""
    return {
        key: {
            name
            for group, names in getattr(provider, key).items()
            if theirs is None or group in theirs
            for name in names
        }
        for key in KEYS
    }


def keeping_an_admin(document: JSON) -> JSON:
    """A mapping does not take the role from the last admin."""
    if Role.ADMIN not in document["roles"] and [str(admin) for admin in active_admins()[:2]] == [document["email"]]:
        return document | {"roles": sorted([*document["roles"], Role.ADMIN.value])}
    return document

"""The attributes that Signalbox keeps. A directory may send any others, including a password, and they are ignored."""

from typing import Annotated, Any

import scim2_models as scim
from scim2_models import URN, CaseExact, ComplexAttribute, Mutability, Required, Resource, ScimPolicy, Uniqueness

PAGE = 200
# Entra removes a member by its value, and writes to an address that is not there yet.
POLICY = ScimPolicy(
    unknown=ScimPolicy.Unknown.ignore,
    remove_value_as_filter=ScimPolicy.RemoveValue.apply,
    unmatched_path_filter=ScimPolicy.UnmatchedPathFilter.create,
)


class Email(ComplexAttribute):
    value: str | None = None
    type: str | None = None
    primary: bool | None = None


class User(Resource[Any]):
    """A person."""

    __schema__ = URN("urn:ietf:params:scim:schemas:core:2.0:User")

    user_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    name: scim.Name | None = None
    display_name: str | None = None
    emails: list[Email] | None = None
    active: bool | None = None


class GroupMember(ComplexAttribute):
    value: Annotated[str | None, Mutability.immutable, CaseExact.true] = None
    ref: Annotated[scim.Reference["User"] | None, Mutability.immutable] = scim.GroupMember.model_fields["ref"]  # type: ignore[assignment]


class Group(Resource[Any]):
    """A group of people. It cannot hold other groups."""

    __schema__ = URN("urn:ietf:params:scim:schemas:core:2.0:Group")

    display_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    members: list[GroupMember] | None = None


_BEARER = {"type": "oauthbearertoken", "name": "Bearer token", "description": "A SCIM token of this tenant."}
_CONFIG = {
    "schemas": [str(scim.ServiceProviderConfig.__schema__)],
    "patch": {"supported": True},
    "filter": {"supported": True, "maxResults": PAGE},
    "bulk": {"supported": False, "maxOperations": 0, "maxPayloadSize": 0},
    **{feature: {"supported": False} for feature in ("changePassword", "sort", "etag")},
    "authenticationSchemes": [_BEARER],
}
SERVICE = scim.ScimProvider(models=[User, Group], config=scim.ServiceProviderConfig.model_validate(_CONFIG))

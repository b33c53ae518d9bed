"""From an Authorization header to a principal. It is looked up afresh for every request."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from access.endpoints import METADATA_PATH, Endpoint
from access.models import AccessToken
from access.tokens import checksum, client_id_of
from audit import log
from foundation.batching import Batcher
from foundation.scope import all_tenants, tenant_scope
from tenants.actors import Actor, Principal, actors
from tenants.clients import is_admitted


class Rejected(Exception):
    """An HTTP 401 or 403."""

    def __init__(self, status: int, error: str, message: str) -> None:
        super().__init__(message)
        self.status, self.error, self.message = status, error, message

    def challenge(self, endpoint: Endpoint, metadata_url: str | None = None) -> str | None:
        """None where signing in again would not help, so that a host does not try."""
        if self.error == "access_denied":
            return None
        fields = {"error": self.error, "error_description": self.error and self.message}
        fields |= {"resource_metadata": metadata_url or "", "scope": endpoint.scope}
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)


def metadata_url(origin: str, path: str) -> str:
    return f"{origin}{METADATA_PATH}{path}"


@dataclass(frozen=True)
class _Presented:
    checksum: str
    endpoint: Endpoint


def endpoint_of(token: str) -> Endpoint | None:
    """The MCP endpoint that a token was made for, whether or not it is still good."""
    paths = AccessToken.objects.filter(token_checksum=checksum(token)).values_list("authorization__endpoint", flat=True)
    return Endpoint.at(paths.first() or "")


def authenticate(header: str | None, endpoint: Endpoint) -> Principal:
    return _unwrap(_look_up([_presented(header, endpoint)])[0])


async def authenticate_async(header: str | None, endpoint: Endpoint) -> Principal:
    return _unwrap(await _batched.submit(_presented(header, endpoint)))


def _presented(header: str | None, endpoint: Endpoint) -> _Presented:
    scheme, _, token = (header or "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Rejected(401, "", "Sign in, and send the token as `Authorization: Bearer`.")
    return _Presented(checksum(token.strip()), endpoint)


def _unwrap(result: Principal | Rejected) -> Principal:
    if isinstance(result, Rejected):
        raise result
    return result


class _Token(NamedTuple):
    checksum: str
    scope: str
    authorization_id: int
    endpoint: str
    name: str
    second_factor: bool
    member_id: int
    email: str
    client_id: str | None
    client_name: str | None
    client_usable_until: datetime | None
    client_made_by: int | None
    tenant: str
    suspended: bool
    require_second_factor: bool
    allowed_clients: list[str]
    blocked_clients: list[str]


# Where each field of _Token comes from, in order.
_COLUMNS = (
    *("token_checksum", "scope"),
    *(
        f"authorization__{name}"
        for name in ("id", "endpoint", "name", "second_factor", "member", "member__user__email")
    ),
    *(f"application__{name}" for name in ("client_id", "name", "usable_until", "user")),
    *(f"authorization__tenant__{name}" for name in ("slug", *_Token._fields[-4:])),
)


def _look_up(batch: list[_Presented]) -> list[Principal | Rejected]:
    rows = AccessToken.objects.filter(token_checksum__in={item.checksum for item in batch}, expires__gt=timezone.now())
    tokens = {token.checksum: token for token in map(_Token._make, rows.values_list(*_COLUMNS))}
    with all_tenants():
        members = {actor.member_id: actor for actor in actors(pk__in={token.member_id for token in tokens.values()})}
    return [_judge(item.endpoint, tokens.get(item.checksum), members) for item in batch]


def _judge(endpoint: Endpoint, token: _Token | None, members: dict[int, Actor]) -> Principal | Rejected:
    if token is None:
        return Rejected(401, "invalid_token", "The token is unknown, expired or revoked.")
    actor, client_id = members.get(token.member_id), client_id_of(token.authorization_id, token.client_id)
    if token.endpoint != endpoint.path:
        rejection = Rejected(401, "invalid_token", "The token is for another endpoint.")
    elif token.suspended:
        rejection = Rejected(403, "access_denied", "This tenant is suspended.")
    elif actor is None or token.client_made_by not in (None, actor.owner_id):
        rejection = Rejected(401, "invalid_token", "This account is deactivated, or has lost or changed its owner.")
    elif not is_admitted(client_id, allowed=token.allowed_clients, blocked=token.blocked_clients):
        rejection = Rejected(403, "access_denied", "This tenant does not allow this client.")
    elif token.require_second_factor and not token.second_factor:
        rejection = Rejected(401, "invalid_token", "This tenant now requires a second factor. Sign in again.")
    elif token.client_usable_until and token.client_usable_until <= timezone.now():
        rejection = Rejected(401, "invalid_token", "The client's metadata document is no longer available.")
    elif endpoint.scope not in token.scope.split():
        rejection = Rejected(403, "insufficient_scope", f"The token lacks the scope {endpoint.scope}.")
    else:
        return Principal(actor, client_id, token.client_name or token.name, endpoint.toolset)
    with tenant_scope(token.tenant):
        details: dict[str, Any] = {"target": endpoint.path, "outcome": "refused", "data": {"detail": rejection.message}}
        log.record(log.Entry("access.refused", token.email, client_id, **details))
    return rejection


_batched = Batcher(_look_up)

"""From an Authorization header to a principal. It is looked up afresh for every request."""

from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from access.endpoints import METADATA_PATH, Endpoint
from access.models import AccessToken
from access.tokens import checksum, client_id_of
from audit import log
from foundation.batching import Batcher
from foundation.scope import all_tenants, tenant_scope
from tenants.actors import Actor, Principal, actors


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


def _look_up(batch: list[_Presented]) -> list[Principal | Rejected]:
    rows = AccessToken.objects.filter(token_checksum__in={item.checksum for item in batch}, expires__gt=timezone.now())
    tokens = {
        row["token_checksum"]: row
        for row in rows.values(
            *("token_checksum", "scope", "authorization_id", "authorization__endpoint", "authorization__name"),
            *("authorization__member_id", "authorization__tenant_id", "authorization__tenant__suspended"),
            "authorization__member__user__email",
            *("application__client_id", "application__name", "application__usable_until"),
        )
    }
    with all_tenants():
        members = {a.member_id: a for a in actors(pk__in={row["authorization__member_id"] for row in tokens.values()})}
    return [_judge(item.endpoint, tokens.get(item.checksum), members) for item in batch]


def _judge(endpoint: Endpoint, token: Any, members: dict[int, Actor]) -> Principal | Rejected:
    if token is None:
        return Rejected(401, "invalid_token", "The token is unknown, expired or revoked.")
    actor = members.get(token["authorization__member_id"])
    client_id = client_id_of(token["authorization_id"], token["application__client_id"])
    usable_until = token["application__usable_until"]
    if token["authorization__endpoint"] != endpoint.path:
        rejection = Rejected(401, "invalid_token", "The token is for another endpoint.")
    elif token["authorization__tenant__suspended"]:
        rejection = Rejected(403, "access_denied", "This tenant is suspended.")
    elif actor is None:
        rejection = Rejected(401, "invalid_token", "This account is deactivated.")
    elif usable_until and usable_until <= timezone.now():
        rejection = Rejected(401, "invalid_token", "The client's metadata document is no longer available.")
    elif endpoint.scope not in token["scope"].split():
        rejection = Rejected(403, "insufficient_scope", f"The token lacks the scope {endpoint.scope}.")
    else:
        return Principal(actor, client_id, token["application__name"] or token["authorization__name"], endpoint.toolset)
    with tenant_scope(token["authorization__tenant_id"]):
        who, data = token["authorization__member__user__email"], {"detail": rejection.message}
        log.record(log.Entry("access.refused", who, client_id, target=endpoint.path, outcome="refused", data=data))
    return rejection


_batched = Batcher(_look_up)

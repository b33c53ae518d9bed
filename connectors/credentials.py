"""The credential that goes with a call: the connection's own, or the caller's."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from connectors import grants
from connectors.base import Invocation, Outcome, Reply
from connectors.models import Connection
from foundation.problems import Refused


@dataclass(frozen=True)
class Credential:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Each spelling that must not come back in a reply. The first is the secret itself.
    secrets: tuple[str, ...] = field(default=(), repr=False)


async def credential_for(connection: Connection, member_id: int | None, *, rejected: str = "") -> Credential:
    """Raises Refused if there is none. `rejected` is a token that the service has just turned down."""
    if not connection.auth:
        return Credential()
    if connection.uses_grants:
        secret = await grants.token_for(connection, member_id, rejected=rejected)
    else:
        secret = connection.reveal()
    if connection.auth["type"] == "basic":
        pair = b64encode(f"{connection.auth['username']}:{secret}".encode()).decode()
        return Credential({"Authorization": f"Basic {pair}"}, (secret, pair))
    header = connection.auth.get("header")
    return Credential({header: secret} if header else {"Authorization": f"Bearer {secret}"}, (secret,))


async def with_credential(
    connection: Connection, invocation: Invocation, send: Callable[[Credential], Awaitable[Reply]]
) -> Reply:
    """Send with the right credential. After a 401 it is renewed once, and a read is tried again."""
    member_id = invocation.actor.member_id
    try:
        credential = await credential_for(connection, member_id)
        reply = await send(credential)
        if reply.unauthorized and connection.uses_grants:
            renewed = await credential_for(connection, member_id, rejected=credential.secrets[0])
            if invocation.is_write:
                return replace(reply, reason="The service refused its token (HTTP 401), which has now been renewed.")
            reply = (await send(renewed)).without(renewed.secrets)
            if reply.unauthorized and connection.is_per_user:
                raise grants.NotConnected(connection, member_id)
    except Refused as refusal:
        return Reply(Outcome.FAILED, str(refusal), transient=isinstance(refusal, grants.TokenServerDown))
    return reply.without(credential.secrets)

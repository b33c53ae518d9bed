"""The credential that goes with a call: the connection's own, or the caller's."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlencode

from connectors.auth import grants
from connectors.base import Invocation, Outcome, Reply
from connectors.models import Connection
from foundation.problems import Refused


@dataclass(slots=True)
class Credential:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Each spelling that must not come back in a reply. The first is the secret itself.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # A query parameter's name and value.
    parameter: tuple[str, str] | None = field(default=None, repr=False)

    def added_to(self, url: str) -> str:
        """It replaces any parameter of the same name, so no argument can stand in for it."""
        if self.parameter is None:
            return url
        address, _, query = url.partition("?")
        others = [pair for pair in query.split("&") if pair and unquote(pair.partition("=")[0]) != self.parameter[0]]
        return f"{address}?{'&'.join([*others, urlencode([self.parameter], quote_via=quote)])}"


async def credential_for(connection: Connection, member_id: int | None, *, rejected: str = "") -> Credential:
    """With the connection's own headers. Raises Refused if there is none. `rejected` is a token that just got a 401."""
    credential = await _from_auth(connection, member_id, rejected)
    if not connection.headers:
        return credential
    headers, secrets = connection.header_values()
    return replace(credential, headers=headers | credential.headers, secrets=(*credential.secrets, *secrets))


async def _from_auth(connection: Connection, member_id: int | None, rejected: str) -> Credential:
    if not connection.auth:
        return Credential(secrets=connection.url_credentials)
    if connection.uses_grants:
        secret = await grants.token_for(connection, member_id, rejected=rejected)
    else:
        secret = connection.reveal()
    secrets = (secret, *connection.url_credentials)
    if connection.auth["type"] == "query":
        return Credential(secrets=secrets, parameter=(connection.auth["name"], secret))
    if connection.auth["type"] == "basic":
        pair = b64encode(f"{connection.auth['username']}:{secret}".encode()).decode()
        return Credential({"Authorization": f"Basic {pair}"}, (*secrets, pair))
    header = connection.auth.get("header")
    return Credential({header: secret} if header else {"Authorization": f"Bearer {secret}"}, secrets)


async def with_credential(
    connection: Connection, invocation: Invocation, send: Callable[[Credential], Awaitable[Reply]]
) -> Reply:
    """Send with the right credential. After a 401 it is renewed once, and a read is tried again.

    A write is not retried here, because it must be authorized again first.
    """
    member_id = invocation.actor.member_id
    try:
        credential = await credential_for(connection, member_id)
        reply = await send(credential)
        if reply.unauthorized and not credential.secrets:
            oauth = ', or choose "Sign in with OAuth" beside it under Connections' if connection.type == "mcp" else ""
            reply.reason = (
                f"The service wants a credential (HTTP 401). An admin must give {connection.name} one{oauth}."
            )
        if reply.unauthorized and connection.uses_grants:
            renewed = await credential_for(connection, member_id, rejected=credential.secrets[0])
            if invocation.is_write:
                reason = "The service refused its token (HTTP 401), which has now been renewed."
                return replace(reply, reason=reason, may_retry=True, retry_after=0)
            reply = await (await send(renewed)).without_own(renewed.secrets)
            if reply.unauthorized and connection.is_per_user:
                raise grants.NotConnected(connection, member_id)
    except Refused as refusal:
        is_down = isinstance(refusal, grants.TokenServerDown)
        may_retry = is_down or isinstance(refusal, grants.NotConnected)
        return Reply(Outcome.FAILED, str(refusal), transient=is_down, may_retry=may_retry)
    return await reply.without_own(credential.secrets)

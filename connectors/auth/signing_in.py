"""A member's OAuth sign-in at a service, from the redirect there to the stored tokens."""

import secrets
from collections.abc import Mapping
from typing import Any

from connectors.auth import clients, grants, oauth
from connectors.models import Connection
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from foundation.text.jsontext import JSON, digest
from tenants.actors import Actor


def begin(connection: Connection) -> tuple[str, JSON]:
    """Where to send the browser, and what to keep in its session until it comes back."""
    client = wait_for(clients.client_for(connection, to_sign_in=True))
    attempt = {"state": secrets.token_urlsafe(24), "verifier": secrets.token_urlsafe(48)}
    url = oauth.authorization_url(
        connection, client, redirect_uri=clients.callback_url(connection.tenant_id, connection.name), **attempt
    )
    return url, attempt | {"for": _purpose(connection, client)}


def finish(connection: Connection, actor: Actor, attempt: JSON, query: Mapping[str, Any]) -> None:
    """Raises Refused unless the member's account is now connected."""
    start_again = Refused("This answer does not belong to a sign-in that you began here. Start again.")
    if "state" not in attempt or query.get("state") != attempt["state"]:
        raise start_again
    try:
        client = wait_for(clients.client_for(connection))
    except oauth.GrantRejected:
        raise start_again from None
    if attempt.get("for") != _purpose(connection, client):
        raise start_again
    oauth.check_answer(connection, client, query)
    redirect_uri = clients.callback_url(connection.tenant_id, connection.name)
    form = {"code": query["code"], "redirect_uri": redirect_uri, "code_verifier": attempt["verifier"]}
    try:
        tokens = wait_for(oauth.request_tokens(connection, client, grant_type="authorization_code", **form))
    except oauth.ClientRejected:
        clients.forget(connection)
        raise
    grants.connect(connection, actor, tokens)


def _purpose(connection: Connection, client: oauth.OAuthClient) -> str:
    return digest([connection.pk, connection.version, client.client_id, client.authorize_url, client.issuer])

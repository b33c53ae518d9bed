"""Signalbox's OAuth client at a service: one that an admin gave, its own metadata document, or one that it registered.

What was discovered is stored, and credentials go only there. A server that later names another token endpoint gets none
of them.
"""

import json
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone
from yarl import URL

from audit import log
from audit.actions import Action
from connectors.auth import oauth
from connectors.auth.oauth import OAuthClient
from connectors.models import Connection, OAuthRegistration
from foundation.concurrency.threads import in_database
from foundation.net.origin import absolute, is_loopback
from foundation.problems import Refused
from foundation.text.jsontext import JSON

# A registration that nobody has used yet is made again after this, in case the server has forgotten it.
_UNUSED_LIFETIME = timedelta(minutes=10)


def callback_url(tenant: str, name: str) -> str:
    return absolute(reverse("connect_callback", args=[tenant, name]))


def metadata(tenant: str, name: str) -> JSON:
    """What Signalbox says about itself. It is the same whether or not the tenant and the connection exist."""
    return {
        "client_name": f"Signalbox ({tenant})",
        "client_uri": absolute("/"),
        "redirect_uris": [callback_url(tenant, name)],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def document_url(tenant: str, name: str) -> str:
    return absolute(reverse("upstream_client", args=[tenant, name]))


async def client_for(connection: Connection, *, to_sign_in: bool = False) -> OAuthClient:
    """Raises Refused. Only a person's sign-in, or a connection's own first token, starts a discovery."""
    auth = connection.auth
    given = {key: auth[key] for key in ("authorize_url", "client_id", "scopes", "issuer", "client_auth") if key in auth}
    if "client_id" in auth and (connection.has_secret or not connection.is_per_user):
        given["secret"] = connection.reveal()
    if "token_url" in auth:
        return OAuthClient(token_url=connection.whole_url(auth["token_url"]), **given)
    details = await in_database(_stored, connection, to_sign_in)
    if details is None and connection.is_per_user and not to_sign_in:
        raise oauth.GrantRejected
    details = details or await in_database(_store, connection, await _discover(connection))
    return OAuthClient(**details["client"] | given)


def forget(connection: Connection) -> bool:
    """The server no longer knows the client that it registered, so no token of that client can be renewed."""
    if "client_id" in connection.auth:
        return False
    OAuthRegistration.objects.filter(connection=connection).delete()
    return True


def _made_for(connection: Connection) -> list[Any]:
    own = callback_url(connection.tenant_id, connection.name)
    return [connection.url, connection.audience, connection.auth.get("registration"), own]


def _stored(connection: Connection, to_sign_in: bool) -> JSON | None:
    row = OAuthRegistration.objects.filter(connection=connection).first()
    if row is None:
        return None
    is_unused = (
        row.details["is_registered"]
        and timezone.now() - row.created_at > _UNUSED_LIFETIME
        and not connection.grants.exists()
    )
    return (
        dict(row.details)
        if row.details["made_for"] == _made_for(connection) and not (to_sign_in and is_unused)
        else None
    )


@transaction.atomic
def _store(connection: Connection, details: JSON) -> JSON:
    earlier = OAuthRegistration.objects.select_for_update().filter(connection=connection).first()
    if earlier and _stored(connection, True) is None:
        _require_same_place_for_secret(connection, earlier.details, details)
        earlier.delete()
    row, is_new = OAuthRegistration.objects.get_or_create(connection=connection, defaults={"details": details})
    if is_new:
        # Tokens of an earlier client, or from another server, must not go to this one.
        for grant in connection.grants.exclude(member=None).select_related("member__user"):
            log.record(grant.dropping_entry(log.SYSTEM, "Signalbox is now another OAuth client at this service."))
            grant.delete()
        data = {key: details["client"][key] for key in ("issuer", "token_url", "client_id") if key in details["client"]}
        log.record(log.Entry(Action.CONNECTION_DISCOVERED, log.SYSTEM, subject=connection.name, data=data))
    return dict(row.details)


def _require_same_place_for_secret(connection: Connection, earlier: JSON, now: JSON) -> None:
    """The secret that an admin gave is kept through some edits. It must not then go to another server."""
    old, new = (URL(details["client"]["token_url"]).origin() for details in (earlier, now))
    if connection.has_secret and earlier["audience"] == connection.audience and old != new:
        raise Refused(
            f"{connection.name} now names another authorization server ({new}), and its client secret was for {old}. "
            "If that is right, an admin must give the new URLs and the secret."
        )


async def _discover(connection: Connection) -> JSON:
    # It loads the SDK, which is slow to import.
    from connectors.auth.discovery import discover, texts

    server, resource, scopes = await discover(connection)
    if connection.auth.get("issuer", server["issuer"]) != server["issuer"]:
        raise Refused(f"{connection.name} names another issuer than the one that an admin gave.")
    methods = texts(server, "token_endpoint_auth_methods_supported")
    client: JSON = {
        "token_url": server["token_endpoint"],
        "issuer": server["issuer"],
        "resource": resource,
        "scopes": scopes,
    }
    client["client_auth"] = "post" if "client_secret_post" in methods and "client_secret_basic" not in methods else ""
    if connection.is_per_user:
        if "S256" not in texts(server, "code_challenge_methods_supported") or not server.get("authorization_endpoint"):
            raise Refused(
                f"The authorization server of {connection.name} does not say that it supports PKCE with S256."
            )
        client["authorize_url"] = server["authorization_endpoint"]
        client["sends_issuer"] = server.get("authorization_response_iss_parameter_supported") is True
    document = document_url(connection.tenant_id, connection.name)
    takes_document = server.get("client_id_metadata_document_supported") is True and document.startswith("https://")
    is_registered = "client_id" not in connection.auth and not (
        takes_document and "registration" not in connection.auth
    )
    if is_registered:
        client |= await _register(
            connection, server.get("registration_endpoint"), methods, connection.auth.get("scopes", scopes)
        )
    elif "client_id" not in connection.auth:
        client["client_id"] = document
    return {
        "client": client,
        "made_for": _made_for(connection),
        "audience": connection.audience,
        "is_registered": is_registered,
    }


async def _register(connection: Connection, endpoint: str | None, methods: list[str], scopes: str) -> JSON:
    own = callback_url(connection.tenant_id, connection.name)
    if not endpoint:
        raise Refused(
            f"The authorization server of {connection.name} does not let clients register themselves. An admin must "
            f"register one there with the redirect URI {own} and give its client ID and secret to the connection."
        )
    wanted = next(
        (m for m in ("client_secret_basic", "client_secret_post", "none") if m in methods), "client_secret_basic"
    )
    about = metadata(connection.tenant_id, connection.name) | {"token_endpoint_auth_method": wanted}
    about |= {"application_type": "native" if is_loopback(own) else "web"} | ({"scope": scopes} if scopes else {})
    problem = f"Signalbox could not register as a client for {connection.name}"
    status, answer = await oauth.post(
        connection, endpoint, json.dumps(about).encode(), {"Content-Type": "application/json"}, problem
    )
    if not (200 <= status < 300 and isinstance(answer.get("client_id"), str)):
        raise Refused(f"{problem}: {oauth.described(status, answer)}.")
    method = answer.get("token_endpoint_auth_method", wanted)
    secret = "" if method == "none" else str(answer.get("client_secret") or "")
    return {
        "client_id": answer["client_id"],
        "secret": secret,
        "client_auth": "post" if method == "client_secret_post" else "basic",
    }

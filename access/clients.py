"""Clients that a tenant registers itself: for a host, or as a service account's credential."""

import secrets
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.signals import post_delete

from access.models import Authorization, Client
from access.oauth import redirects
from access.oauth.client_metadata import NONE, SECRET_METHODS
from access.tokens import new_token, revoke
from audit import log
from audit.actions import Action
from foundation.problems import Refused
from foundation.scope import InScope
from tenants.actors import Actor
from tenants.clients import PRE_REGISTERED, SERVICE
from tenants.curation import current_edit
from tenants.models import Member


@dataclass(frozen=True)
class Credentials:
    """Shown once. Only the secret's hash is stored."""

    client_id: str
    secret: str | None


def new_client_id(prefix: str) -> str:
    return prefix + secrets.token_hex(16)


def known_here() -> QuerySet[Client]:
    """The clients of the tenant in scope, and those that its members have connected."""
    used = Q(pk__in=Authorization.objects.values("client_id"))
    clients: QuerySet[Client] = Client.objects.filter(used | Q(InScope(F("home_id"))))
    return clients


@transaction.atomic
def pre_register(*, name: str, redirect_uris: list[str], confidential: bool, by: Actor) -> Credentials:
    if not redirect_uris or not all(map(redirects.is_acceptable, redirect_uris)):
        raise Refused("Each redirect URI must use https, or http on a loopback address.")
    columns = {"redirect_uris": " ".join(redirect_uris), "authorization_grant_type": Client.GRANT_AUTHORIZATION_CODE}
    return _create(PRE_REGISTERED, name, by, confidential, **columns)


@transaction.atomic
def issue_service_credentials(account: Member, *, by: Actor) -> Credentials:
    """Replace a service account's credentials. Only its owner may, because the owner cannot approve its requests."""
    if account.owner_id != by.user_id:
        raise Refused("Only a service account's owner can make its credentials.")
    for old in Client.objects.filter(service_account=account):
        delete(old, by=by.email)
    columns = {"authorization_grant_type": Client.GRANT_CLIENT_CREDENTIALS, "user_id": by.user_id}
    return _create(SERVICE, account.user.email, by, True, service_account=account, **columns)


@transaction.atomic
def delete(client: Client, *, by: str) -> None:
    if not Client.objects.filter(InScope(F("home_id")), pk=client.pk).exists():
        raise Refused(f"{client} was not registered by this tenant. Block it instead.")
    for authorization in list(Authorization.objects.select_for_update().filter(client=client)):
        revoke(authorization, by=by)
    log.record(_deleted(client, by))
    client.delete()


def disconnect_host(authorization: Authorization, *, by: str) -> None:
    """A service account's credentials go too, since they would only fetch another token."""
    client = authorization.client
    if client and client.service_account_id:
        with suppress(Refused):
            delete(client, by=by)
    revoke(authorization, by=by)


def note_deletion_by_edit(instance: Client, **_: object) -> None:
    if edit := current_edit():
        edit.entries.append(_deleted(instance, edit.by))


def _deleted(client: Client, by: str) -> log.Entry:
    return log.Entry(Action.CLIENT_DELETED, actor=by, client=client.client_id, subject=client.name)


def drop_credentials_of_former_owners(instance: Member, signal: object, **_: object) -> None:
    """Delete them, or they would work again if that person rejoined."""
    if signal is post_delete:
        Client.objects.filter(home_id=instance.tenant_id, user_id=instance.user_id).delete()
    else:
        Client.objects.filter(service_account_id=instance.pk).exclude(user_id=instance.owner_id).delete()


def _create(prefix: str, name: str, by: Actor, confidential: bool, **columns: object) -> Credentials:
    secret = new_token()
    client = Client.objects.create(
        client_id=new_client_id(prefix),
        client_secret=secret,
        name=name,
        home_id=by.tenant,
        client_type=Client.CLIENT_CONFIDENTIAL if confidential else Client.CLIENT_PUBLIC,
        auth_methods=list(SECRET_METHODS) if confidential else [NONE],
        **columns,
    )
    data = {"redirect_uris": client.redirect_uris.split(), "confidential": confidential}
    log.record(log.Entry(Action.CLIENT_CREATED, actor=by.email, client=client.client_id, subject=name, data=data))
    return Credentials(client.client_id, secret if confidential else None)

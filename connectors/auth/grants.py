"""Tokens and keys that are kept for a member, or for a connection itself, and renewed by one process at a time."""

import asyncio
import re
import time
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Max, Q
from django.urls import reverse
from django.utils import timezone

from audit import log
from audit.actions import Action
from connectors.auth import clients, oauth
from connectors.auth.oauth import TokenServerDown
from connectors.models import Connection, UpstreamGrant, UpstreamSession
from foundation.concurrency.threads import in_background, in_database
from foundation.db import feed
from foundation.db.feed import Topic
from foundation.net.origin import absolute
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from tenants.actors import Actor
from tenants.curation import current_edit

__all__ = [
    "NotConnected",
    "TokenServerDown",
    "connect",
    "disconnect",
    "is_connected",
    "token_for",
    "wait_until_connected",
]

_RENEWAL_LEASE = timedelta(seconds=2 * oauth.TIMEOUT + 5)


# An account was connected to the connection with this id.
_ACCOUNTS = Topic[int](
    lambda ids: UpstreamGrant.objects.filter(connection__in=ids).values_list("connection").annotate(Max("pk"))
)
# An attempt to renew the grant with this id has ended.
_RENEWALS = Topic[int](lambda ids: UpstreamGrant.objects.filter(pk__in=ids).values_list("pk", "renewals"))


class NotConnected(Refused):
    def __init__(self, connection: Connection, member_id: int | None) -> None:
        self.url = absolute(reverse("connect", args=[connection.tenant_id, connection.name, member_id or 0]))
        super().__init__(
            f"This acts with the user's own account at {connection.name}, which is not connected. Nothing was done. "
            f"Ask the user to connect it at {self.url} and then call again."
        )


def is_connected(connection: Connection, member_id: int) -> bool:
    return UpstreamGrant.objects.filter(connection=connection, member_id=member_id).exists()


async def wait_until_connected(connection: Connection, member_id: int, seconds: float) -> bool:
    look = partial(in_database, is_connected, connection, member_id)
    return await (feed.wait_until(look, _ACCOUNTS.of(connection.pk), seconds) if seconds else look())


@transaction.atomic
def connect(connection: Connection, actor: Actor, tokens: JSON) -> None:
    """Raises Refused if the connection was edited meanwhile: the credential was meant for what the person saw."""
    if not Connection.objects.select_for_update().filter(pk=connection.pk, version=connection.version).exists():
        raise Refused("The connection was changed just now. Start again.")
    UpstreamGrant.objects.filter(connection=connection, member_id=actor.member_id).delete()
    # The person may have connected another account, which must not inherit the session of the first.
    UpstreamSession.end(connection.sessions.filter(member_id=actor.member_id))
    UpstreamGrant.objects.create(
        connection=connection, member_id=actor.member_id, audience=connection.audience, tokens=tokens
    )
    log.record(log.Entry(Action.ACCOUNT_CONNECTED, actor=actor.email, subject=connection.name))


def connect_with_key(connection: Connection, actor: Actor, key: str) -> None:
    if not re.fullmatch(r"[ -~]{1,8000}", key := key.strip()):
        raise Refused("A key is one line of printable ASCII.")
    connect(connection, actor, {"token": key})


@transaction.atomic
def disconnect(connection: Connection, actor: Actor) -> None:
    if UpstreamGrant.objects.filter(connection=connection, member_id=actor.member_id).delete()[0]:
        log.record(log.Entry(Action.ACCOUNT_DISCONNECTED, actor=actor.email, subject=connection.name))


def note_deletion_by_edit(instance: UpstreamGrant, **_: object) -> None:
    """People's credentials go when their member is removed, and when the connection is removed or leads elsewhere."""
    if instance.member_id and (edit := current_edit()):
        edit.entries.append(instance.dropping_entry(edit.by, "Its member or its connection was changed or removed."))


@transaction.atomic
def _drop(grant: UpstreamGrant) -> None:
    if UpstreamGrant.objects.filter(pk=grant.pk).delete()[0]:
        log.record(grant.dropping_entry(log.SYSTEM, "The service no longer accepts it."))


async def token_for(connection: Connection, member_id: int | None, *, rejected: str = "") -> str:
    deadline = time.monotonic() + 2 * _RENEWAL_LEASE.total_seconds()
    while time.monotonic() < deadline:
        grant = await in_database(_find, connection, member_id)
        token, expires_at = grant.tokens.get("token"), grant.tokens.get("expires_at")
        if token and token != rejected and (expires_at is None or time.time() < expires_at):
            return str(token)
        if await in_database(_claim_renewal, grant):
            # In the background: if the caller left half way, a rotated refresh token would be lost.
            return await asyncio.shield(asyncio.wrap_future(in_background(_renew(connection, grant))))
        await _wait_for_renewal(grant)
    raise TokenServerDown(f"The token for {connection.name} is still being renewed.")


async def _wait_for_renewal(grant: UpstreamGrant) -> None:
    """Until whoever is renewing it has finished, or their lease has run out."""
    unchanged = UpstreamGrant.objects.filter(pk=grant.pk, renewals=grant.renewals)
    with feed.listen(_RENEWALS.of(grant.pk)) as listener:
        if until := await in_database(unchanged.values_list("renewing_until", flat=True).first):
            await listener.changed((until - timezone.now()).total_seconds())


def _find(connection: Connection, member_id: int | None) -> UpstreamGrant:
    # With the audience, so that a process with an older copy of the connection cannot send a token elsewhere.
    same = {"connection": connection, "audience": connection.audience}
    if not connection.is_per_user:
        return UpstreamGrant.objects.get_or_create(**same, member=None, defaults={"tokens": {}})[0]
    if member_id and (grant := UpstreamGrant.objects.filter(**same, member_id=member_id).first()):
        return grant
    raise NotConnected(connection, member_id)


def _claim_renewal(grant: UpstreamGrant) -> bool:
    now = timezone.now()
    free = UpstreamGrant.objects.filter(Q(renewing_until=None) | Q(renewing_until__lt=now))
    return bool(free.filter(pk=grant.pk, renewals=grant.renewals).update(renewing_until=now + _RENEWAL_LEASE))


def _end_renewal(grant: UpstreamGrant, **changes: Any) -> None:
    UpstreamGrant.objects.filter(pk=grant.pk).update(renewals=grant.renewals + 1, renewing_until=None, **changes)
    _RENEWALS.notify(grant.pk)


async def _renew(connection: Connection, grant: UpstreamGrant) -> str:
    try:
        client = await clients.client_for(connection)
        if not connection.is_per_user:
            fresh = await oauth.request_tokens(connection, client, grant_type="client_credentials", scope=client.scopes)
        elif refresh_token := grant.tokens.get("refresh_token"):
            fresh = await oauth.request_tokens(
                connection, client, grant_type="refresh_token", refresh_token=refresh_token
            )
        else:
            raise oauth.GrantRejected
    except Refused as refusal:
        is_forgotten = isinstance(refusal, oauth.ClientRejected) and await in_database(clients.forget, connection)
        if connection.is_per_user and (is_forgotten or isinstance(refusal, oauth.GrantRejected)):
            await in_database(_drop, grant)
            raise NotConnected(connection, grant.member_id) from None
        await in_database(_end_renewal, grant)
        if connection.is_per_user and not isinstance(refusal, TokenServerDown):
            # The grant is kept: the fault may be the connection's, such as a wrong client secret.
            link = NotConnected(connection, grant.member_id).url
            raise Refused(f"{refusal} If this goes on, ask the user to connect their account again at {link}") from None
        raise
    await in_database(_end_renewal, grant, tokens=grant.tokens | fresh)
    return str(fresh["token"])

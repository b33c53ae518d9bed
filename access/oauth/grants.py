"""Redeeming codes and rotating refresh tokens. Requests for one authorization take turns."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from access import tokens
from access.endpoints import MCP_SCOPE, Endpoint
from access.models import Authorization, Client, RefreshToken
from audit.actions import Action
from audit.log import SYSTEM
from foundation.problems import Refused
from foundation.text.jsontext import JSON

# Hosts refresh from several processes at once. Within this time of a rotation, the old token still gets a pair.
GRACE = timedelta(seconds=60)


def exchange(authorization_id: int, generation: int, issued: JSON, *, with_assertion: bool) -> None:
    """Store a new pair in exchange for the code (generation 0) or refresh token of this generation.

    Each repeat within the grace gets a pair of its own, so no token has to be kept in the clear. All those pairs share
    a generation, and the first of them to be used retires the rest.
    """
    now = timezone.now()
    with transaction.atomic():
        authorization = (
            Authorization.objects.select_for_update().filter(pk=authorization_id, expires_at__gt=now).first()
        )
        if authorization is None:
            raise Refused("The authorization has expired, or the account no longer has access.")
        actor = tokens.admit(authorization)
        if authorization.needs_assertion and not with_assertion:
            raise Refused("This authorization needs the client's assertion.")
        just_rotated = authorization.renewed_at is not None and now < authorization.renewed_at + GRACE
        if generation == authorization.generation:
            authorization.generation += 1
            authorization.renewed_at, authorization.expires_at = now, now + tokens.IDLE_LIFETIME
            authorization.needs_assertion = with_assertion
            authorization.save()
        elif not (generation and generation == authorization.generation - 1 and just_rotated):
            tokens.revoke(
                authorization, by=SYSTEM, why=f"A spent {'refresh token' if generation else 'code'} came back."
            )
            authorization = None
        if authorization:
            _store(authorization, actor.user_id, issued)
            tokens.record(authorization, Action.TOKEN_REFRESHED if generation else Action.TOKEN_ISSUED, by=actor.email)
    if authorization is None:
        raise Refused("It was already used, so the authorization is revoked. Sign in again.")


@transaction.atomic
def issue_for_service(client: Client, endpoint: Endpoint, issued: JSON) -> None:
    """The client credentials grant. The credentials work only while whoever made them still owns the account."""
    now, lifetime = timezone.now(), timedelta(seconds=issued["expires_in"])
    columns = {"member_id": client.service_account_id, "client": client, "endpoint": endpoint.path}
    authorization = Authorization.objects.filter(**columns).first() or Authorization(
        **columns, tenant=client.home, generation=1
    )
    actor = tokens.admit(authorization)
    authorization.renewed_at, authorization.expires_at = now, now + lifetime
    authorization.save()
    issued["scope"] = endpoint.scope
    tokens.store_access_token(authorization, issued["access_token"], scope=endpoint.scope, lifetime=lifetime)
    tokens.record(authorization, Action.TOKEN_ISSUED, by=actor.email)


def _store(authorization: Authorization, user_id: int, issued: JSON) -> None:
    lifetime = timedelta(seconds=issued["expires_in"])
    tokens.store_access_token(authorization, issued["access_token"], scope=MCP_SCOPE, lifetime=lifetime)
    RefreshToken.objects.create(
        authorization=authorization,
        application_id=authorization.client_id,
        user_id=user_id,
        token_checksum=tokens.checksum(issued["refresh_token"]),
        generation=authorization.generation,
    )

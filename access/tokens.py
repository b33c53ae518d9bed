"""Issuing and revoking tokens. Only their SHA-256 is stored."""

import hashlib
import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from access.endpoints import Endpoint
from access.models import AccessToken, Authorization, Grant, RefreshToken, SigninLink
from audit import log
from foundation.scope import all_tenants
from tenants.actors import Actor

# How long a connected host may go without refreshing.
IDLE_LIFETIME = timedelta(days=30)


def checksum(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_token(request: object = None) -> str:
    """The prefix lets secret scanners find a leaked token."""
    return f"sbx_{secrets.token_urlsafe(32)}"


def store_access_token(authorization: Authorization, token: str, *, scope: str, lifetime: timedelta) -> None:
    AccessToken.objects.create(
        authorization=authorization,
        application_id=authorization.client_id,
        token_checksum=checksum(token),
        scope=scope,
        expires=timezone.now() + lifetime,
    )


@transaction.atomic
def issue_personal_token(actor: Actor, endpoint: Endpoint, *, name: str, lifetime: timedelta, by: str) -> str:
    authorization = Authorization.objects.create(
        member_id=actor.member_id, name=name, endpoint=endpoint.path, generation=1, expires_at=timezone.now() + lifetime
    )
    token = new_token()
    store_access_token(authorization, token, scope=endpoint.scope, lifetime=lifetime)
    record(authorization, "token.issued", by=by)
    return token


@transaction.atomic
def revoke(authorization: Authorization, *, by: str, why: str = "") -> None:
    record(authorization, "access.revoked", by=by, detail=why)
    authorization.delete()


def client_id_of(authorization_id: int, client_id: str | None) -> str:
    """How the audit log names a client. A personal token is its own client."""
    return client_id or f"token:{authorization_id}"


def record(authorization: Authorization, action: str, *, by: str, **data: object) -> None:
    client = authorization.client
    log.record(
        log.Entry(
            action,
            actor=by,
            client=client_id_of(authorization.pk, client and client.client_id),
            subject=authorization.member.user.email,
            target=authorization.endpoint,
            data={"name": str(authorization), **data},
        )
    )


def clear_expired() -> None:
    now = timezone.now()
    with all_tenants():
        Authorization.objects.filter(expires_at__lt=now).delete()
        AccessToken.objects.filter(expires__lt=now).delete()
        Grant.objects.filter(expires__lt=now).delete()
        RefreshToken.objects.filter(created__lt=now - IDLE_LIFETIME).delete()
        SigninLink.objects.filter(expires_at__lt=now).delete()

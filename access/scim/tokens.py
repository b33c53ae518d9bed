"""A SCIM token belongs to the tenant, so that people are still deactivated after whoever made it has left."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from access.models import ScimToken
from access.tokens import checksum, new_token
from audit import log
from audit.actions import Action
from foundation.net.origin import absolute
from foundation.scope import current_tenant

LIFETIME = timedelta(days=365)


def base_url() -> str:
    return absolute(f"/scim/v2/t/{current_tenant()}/")


@transaction.atomic
def issue(*, lifetime: timedelta = LIFETIME, by: str) -> str:
    secret = new_token()
    _record(ScimToken.objects.create(checksum=checksum(secret), made_by=by, expires_at=timezone.now() + lifetime), by)
    return secret


@transaction.atomic
def revoke(token: ScimToken, *, by: str) -> None:
    _record(token, by, Action.ACCESS_REVOKED)
    token.delete()


def find(secret: str) -> ScimToken | None:
    now = timezone.now()
    tokens = ScimToken.objects.filter(checksum=checksum(secret), expires_at__gt=now, tenant__suspended=False)
    token = tokens.first()
    if token and (token.used_at is None or now - token.used_at > timedelta(minutes=1)):
        tokens.update(used_at=now)
    return token


def _record(token: ScimToken, by: str, action: Action = Action.TOKEN_ISSUED) -> None:
    log.record(log.Entry(action, by, subject=str(token), target=f"/scim/v2/t/{token.tenant_id}"))

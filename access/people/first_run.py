"""The link that `serve` prints while an installation has no tenant and no operator."""

from datetime import timedelta

from django.core import signing
from django.urls import reverse

from foundation.net.origin import absolute
from tenants.models import Tenant, User

_LIFETIME = timedelta(hours=1)


def _signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt="first run", sep=".")


def is_new() -> bool:
    return not (Tenant.objects.exists() or User.objects.filter(is_operator=True).exists())


def link() -> str:
    return absolute(reverse("first_run", args=[_signer().sign("new")]))


def is_valid(secret: str) -> bool:
    try:
        return _signer().unsign(secret, max_age=_LIFETIME) == "new" and is_new()
    except signing.BadSignature:
        return False

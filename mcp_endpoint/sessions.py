"""What a 2025-era host has set on its session. It is stored, because its next request may reach another instance."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from foundation.problems import Refused
from foundation.scope import all_tenants
from mcp_endpoint.models import SessionSettings
from mcp_endpoint.protocol import Request
from mcp_endpoint.sealing import fingerprint

LIFETIME = timedelta(days=30)
MAX_SUBSCRIPTIONS = 100


def _key(request: Request) -> str:
    return fingerprint(request.principal, request.session)


def settings_of(request: Request) -> SessionSettings:
    return SessionSettings.objects.filter(key=_key(request)).first() or SessionSettings()


def _locked(request: Request) -> SessionSettings:
    rows = SessionSettings.objects.select_for_update()
    return rows.get_or_create(key=_key(request), defaults={"expires_at": timezone.now() + LIFETIME})[0]


@transaction.atomic
def set_log_level(request: Request, level: str) -> None:
    row = _locked(request)
    row.log_level = level
    row.save()


@transaction.atomic
def set_subscribed(request: Request, uri: str, subscribed: bool) -> None:
    row = _locked(request)
    row.uris = [other for other in row.uris if other != uri] + [uri] * subscribed
    if len(row.uris) > MAX_SUBSCRIPTIONS:
        raise Refused(f"A session can subscribe to {MAX_SUBSCRIPTIONS} resources at most.")
    row.save()


def clear_expired() -> None:
    with all_tenants():
        SessionSettings.objects.filter(expires_at__lt=timezone.now()).delete()

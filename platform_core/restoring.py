"""Making a restored backup safe to serve. It knows of no write and no revocation that came after it was made."""

from django.contrib.sessions.models import Session
from django.db import transaction

from access.models import Authorization, SigninLink
from audit import log
from audit.actions import Action
from connectors.models import UpstreamSession
from foundation.scope import tenant_scope
from gateway.changes import reviews
from gateway.operations.actions import mark_unknown_after_restore
from tenants.models import Tenant


def end_what_was_open(*, by: str) -> int:
    """End every open operation, token and session. Returns the number of operations."""
    ended = 0
    for slug in Tenant.objects.values_list("slug", flat=True):
        with tenant_scope(slug), transaction.atomic():
            reviews.void_after_restore(by=by)
            ended += mark_unknown_after_restore(by=by)
            Authorization.objects.all().delete()
            UpstreamSession.end(UpstreamSession.objects.all())
            log.record(log.Entry(Action.TENANT_RESTORED, by, subject=slug))
    Session.objects.all().delete()
    SigninLink.objects.all().delete()
    return ended

from typing import Any

from django.contrib.sessions.models import Session
from django.db import transaction

from access.models import Authorization, SigninLink
from audit import log
from audit.actions import Action
from catalog.editing.kinds.base import OPERATOR
from foundation.scope import tenant_scope
from gateway.operations.actions import mark_unknown_after_restore
from platform_core.management.base import SignalboxCommand
from tenants.models import Tenant


class Command(SignalboxCommand):
    help = "Run it after restoring a backup, before serving. It ends what was open, and signs everyone out."

    def handle(self, **_: Any) -> None:
        ended = 0
        for slug in Tenant.objects.values_list("slug", flat=True):
            with tenant_scope(slug), transaction.atomic():
                ended += mark_unknown_after_restore(by=OPERATOR.name)
                # The backup knows of no revocation that came after it.
                Authorization.objects.all().delete()
                log.record(log.Entry(Action.TENANT_RESTORED, OPERATOR.name, subject=slug))
        Session.objects.all().delete()
        SigninLink.objects.all().delete()
        self.say(f"Every token and session is ended, and so are {ended} open operations. Check the unknown outcomes.")

from typing import Any

from django.core.management import CommandError
from django.core.management.commands import check

from foundation.problems import Refused
from platform_core import home, startup


class Command(check.Command):
    help = "Checks the settings, the installed apps and, once it is migrated, the database."

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            if home.root_keys() and startup.is_migrated():
                startup.require_audit_triggers()
        except Refused as refusal:
            raise CommandError(refusal) from None
        super().handle(*args, **options)

from typing import Any

from django.core.management import CommandError, call_command
from django.core.management.commands import migrate

from audit import triggers
from foundation.problems import Refused
from platform_core import startup


class Command(migrate.Command):
    help = "Creates or upgrades the database. With no settings: SQLite and generated keys in the data folder."

    def handle(self, *args: Any, **options: Any) -> None:
        only_looking = options["plan"] or options["check_unapplied"]
        if not only_looking:
            self.stdout = self.stderr
            self.stderr.style_func = None
        try:
            startup.require_sound_settings()
            with startup.explaining_wrong_keys():
                super().handle(*args, **options)
            if not (only_looking or options["app_label"]):
                call_command("createcachetable", verbosity=0)
                startup.require_matching_keys()
                if missing := triggers.missing():
                    triggers.restore()
                    self.stderr.write(f"Restored the audit log's triggers: {', '.join(missing)}.")
        except Refused as refusal:
            raise CommandError(refusal) from None

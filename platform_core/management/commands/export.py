from argparse import ArgumentParser
from typing import Any

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from platform_core.management.base import SignalboxCommand, in_tenant


class Command(SignalboxCommand):
    help = "Prints a tenant as a YAML bundle. Secrets are left out."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True)

    def handle(self, *, tenant: str, **_: Any) -> None:
        with in_tenant(tenant):
            self.stdout.write(bundles.export(by=OPERATOR))

from argparse import ArgumentParser
from typing import Any

from access.people.links import signin_link
from catalog.editing.kinds.base import OPERATOR
from platform_core.management.base import SignalboxCommand, find_user


class Command(SignalboxCommand):
    help = "Prints a sign-in link that works once, for 15 minutes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        self.stdout.write(signin_link(find_user(email), by=OPERATOR.name))

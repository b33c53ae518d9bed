from argparse import ArgumentParser
from typing import Any

from access.people import accounts
from catalog.editing.kinds.base import OPERATOR
from platform_core.management.base import SignalboxCommand, find_user


class Command(SignalboxCommand):
    help = "Changes a user in every tenant at once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        choices = ["deactivate", "activate", "reset"]
        parser.add_argument("action", choices=choices, help="reset removes their password and second factors")
        parser.add_argument("email")

    def handle(self, *, action: str, email: str, **_: Any) -> None:
        user = find_user(email)
        if action == "reset":
            accounts.clear_credentials(user, by=OPERATOR.name)
            self.say(f"{user} now has no password and no second factor. `signalbox signin` lets them back in.")
        else:
            accounts.set_active(user, action == "activate", by=OPERATOR.name)
            self.say(f"{user} is {action}d.")

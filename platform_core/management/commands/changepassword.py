from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from access.people import accounts
from catalog.editing.kinds.base import OPERATOR
from foundation.problems import Refused
from platform_core.management.base import SignalboxCommand, find_user


class Command(SignalboxCommand):
    """It takes the place of Django's own, which would leave no event."""

    help = "Asks for a user's new password, and sets it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        user = find_user(email)
        try:
            password, again = getpass("Password: "), getpass("Password (again): ")
        except EOFError:
            raise Refused("Type the password twice.") from None
        if password != again:
            raise Refused("The two passwords differ. Nothing was changed.")
        accounts.set_password(user, password, by=OPERATOR.name)
        self.say(f"The password of {user} is changed.")

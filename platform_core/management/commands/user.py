from argparse import ArgumentParser
from typing import Any

from django.urls import reverse

from access.people import accounts
from catalog.editing.kinds import MEMBERS
from catalog.editing.kinds.base import OPERATOR
from foundation.net.origin import absolute
from platform_core.management.base import SignalboxCommand, find_user
from tenants.models import User


class Command(SignalboxCommand):
    help = "Changes a user in every tenant at once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        choices = ["deactivate", "activate", "reset", "operator", "not-operator"]
        about = "reset removes their password, second factors and tokens; operator lets them into /admin/operator/"
        parser.add_argument("action", choices=choices, help=about)
        parser.add_argument("email")

    def handle(self, *, action: str, email: str, **_: Any) -> None:
        user = (
            User.objects.for_email(MEMBERS.spec.parse({"email": email}).email)
            if action == "operator"
            else find_user(email)
        )
        if action.endswith("operator"):
            accounts.set_operator(user, action == "operator", by=OPERATOR.name)
            way_in = f"can open {absolute(reverse('operator'))}. `signalbox signin {user}` prints a link to sign in."
            self.say(f"{user} {way_in if user.is_operator else 'is no longer an operator.'}")
        elif action == "reset":
            accounts.clear_credentials(user, by=OPERATOR.name)
            self.say(f"{user} now has no password, second factor, host or token. `signalbox signin` lets them back in.")
        else:
            accounts.set_active(user, action == "activate", by=OPERATOR.name)
            self.say(f"{user} is {action}d.")

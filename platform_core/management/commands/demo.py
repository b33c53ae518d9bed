import secrets
import shlex
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.management import call_command

from access.endpoints import Endpoint
from access.people.links import signin_link
from catalog.editing.kinds.base import OPERATOR
from platform_core import home
from platform_core.management.base import SignalboxCommand
from platform_core.serving import processes, sockets
from tenants.models import User

_PEOPLE = {"admin": "ana", "approver": "cho", "auditor": "dee", "on-call": "ben"}


class Command(SignalboxCommand):
    help = "Serves two fictional tenants from a data folder of its own."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def handle(self, *, port: int, **_: Any) -> None:
        from platform_core.demo.history import set_up

        listener = sockets.listen("127.0.0.1", port)
        self.say("Setting up the demo...")
        call_command("migrate", verbosity=0)
        set_up()
        password = secrets.token_urlsafe(12)
        User.objects.filter(email__endswith=".example").update(password=make_password(password))
        users = {role: User.objects.get(email=f"{name}@acme.example") for role, name in _PEOPLE.items()}
        links = [f"  {role:9} {user.email}  {signin_link(user, by=OPERATOR.name)}" for role, user in users.items()]
        endpoint = Endpoint("acme").url
        lines = [
            f"Signalbox demo: {settings.SIGNALBOX_URL}/admin/",
            "",
            "Sign in (each link works once, for 15 minutes):",
            *links,
            f"  or with any of these addresses and the password {password}",
            "A rollback and a plan are waiting in the approver's inbox.",
            "",
            f"MCP endpoint: {endpoint}",
            "Paste into a terminal to add it to Claude Code, then sign in as ben:",
            f"  claude mcp add --transport http acme {endpoint}",
            'Then ask: "Show the incident and deployments for checkout."',
            "",
            "To use other commands on this data:",
            f"  export SIGNALBOX_HOME={shlex.quote(str(home.folder()))} SIGNALBOX_APPS=incidents",
        ]
        self.stdout.write("\n".join(lines))
        self.stdout.flush()
        processes.serve(listener)

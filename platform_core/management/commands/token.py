from argparse import ArgumentParser
from typing import Any

from access.endpoints import Endpoint
from access.tokens import issue_personal_token
from catalog.editing.kinds import TOOLSETS
from catalog.editing.kinds.base import OPERATOR
from foundation.problems import Refused
from platform_core.management.base import SignalboxCommand, duration_option, find_user, in_tenant
from tenants.actors import actor_for


class Command(SignalboxCommand):
    help = "Prints a bearer token for one MCP endpoint, or for the REST API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--user", required=True, metavar="EMAIL")
        audience = parser.add_mutually_exclusive_group()
        audience.add_argument("--toolset", default="", help="for this toolset's endpoint")
        audience.add_argument("--api", action="store_true", help="for the REST API")
        parser.add_argument("--expires", default="30d", metavar="DURATION", help="default: 30d")

    def handle(self, *, tenant: str, user: str, toolset: str, api: bool, expires: str, **_: Any) -> None:
        lifetime = duration_option("--expires", expires)
        with in_tenant(tenant):
            actor = actor_for(find_user(user).pk)
            if actor is None:
                raise Refused(f"{user} is not an active member of {tenant}, or the tenant is suspended.")
            if toolset and TOOLSETS.find(toolset) is None:
                raise Refused(f"There is no toolset {toolset!r} in {tenant}.")
            endpoint = Endpoint.api(tenant) if api else Endpoint(tenant, toolset)
            token = issue_personal_token(
                actor, endpoint, name="Command-line token", lifetime=lifetime, by=OPERATOR.name
            )
        self.stdout.write(token)
        self.say(f"It is for {endpoint.url} only, and expires in {expires}.")

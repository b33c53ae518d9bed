from argparse import ArgumentParser
from typing import Any

from access.endpoints import Endpoint
from access.scim import tokens as scim_tokens
from access.tokens import issue_personal_token
from catalog.editing.kinds import TOOLSETS
from catalog.editing.kinds.base import OPERATOR
from foundation.problems import Refused
from platform_core.management.base import SignalboxCommand, duration_option, find_user, in_tenant
from tenants.actors import actor_for


class Command(SignalboxCommand):
    help = "Prints a bearer token for one MCP endpoint, for the REST API or for SCIM."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--user", default="", metavar="EMAIL", help="whom it acts as; a SCIM token acts as nobody")
        audience = parser.add_mutually_exclusive_group()
        audience.add_argument("--toolset", default="", help="for this toolset's endpoint")
        audience.add_argument("--api", action="store_true", help="for the REST API")
        audience.add_argument("--scim", action="store_true", help="for the tenant's directory")
        parser.add_argument("--expires", metavar="DURATION", help="default: 30d, or 365d for SCIM")

    def handle(self, *, tenant: str, user: str, toolset: str, api: bool, scim: bool, expires: str, **_: Any) -> None:
        expires = expires or (f"{scim_tokens.LIFETIME.days}d" if scim else "30d")
        lifetime = duration_option("--expires", expires)
        with in_tenant(tenant):
            if scim:
                self.stdout.write(scim_tokens.issue(lifetime=lifetime, by=OPERATOR.name))
                return self.say(f"It is for {scim_tokens.base_url()} only, and expires in {expires}.")
            if not user:
                raise Refused("Name the member that it acts as with --user.")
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
        return self.say(f"It is for {endpoint.url} only, and expires in {expires}.")

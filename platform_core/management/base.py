"""What all of Signalbox's commands share: data on stdout, messages on stderr, and no tracebacks for refusals."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from foundation.problems import Refused
from foundation.scope import tenant_scope
from foundation.text.durations import parse_duration
from platform_core import startup
from tenants.models import Tenant, User

logger = logging.getLogger(__name__)


class SignalboxCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--no-color",
        "--force-color",
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_database(options):
                startup.require_ready()
            return super().execute(*args, **options)
        except Refused as refusal:
            raise CommandError(refusal) from None

    def needs_database(self, options: dict[str, Any]) -> bool:
        return True

    def announce(self, message: str) -> None:
        """A message from a long-running command. Unless stderr is a terminal, it is logged as JSON."""
        self.say(message) if self.stderr.isatty() else logger.info("%s", message)

    def say(self, message: str) -> None:
        self.stderr.write(message, style_func=str)


@contextmanager
def in_tenant(slug: str) -> Iterator[None]:
    if not Tenant.objects.filter(slug=slug).exists():
        known = ", ".join(Tenant.objects.order_by("slug").values_list("slug", flat=True)[:20]) or "none yet"
        raise Refused(f"There is no tenant {slug!r}. The tenants are: {known}.")
    with tenant_scope(slug):
        yield


def duration_option(name: str, text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise Refused(f"{name}: {error}.") from None


def find_user(email: str) -> User:
    try:
        return User.objects.get_by_natural_key(email)
    except User.DoesNotExist:
        raise Refused(f"There is no user {email}. List them under `members` in a bundle, and apply it.") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}") from None
    except Refused as refusal:
        raise Refused("\n".join(f"{path}: {line}" for line in str(refusal).splitlines())) from None

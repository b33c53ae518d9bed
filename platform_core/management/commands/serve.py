from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from access.people import first_run
from foundation.concurrency.threads import release_connection
from foundation.problems import Refused
from platform_core import home, startup
from platform_core.management.base import SignalboxCommand
from platform_core.serving import processes, sockets
from tenants import checks


class Command(SignalboxCommand):
    help = "Runs the web UI, the MCP endpoint and the worker."
    requires_system_checks = [checks.TAG]

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--server", choices=["daphne", "uvicorn"], default="daphne")
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="how many server processes")
        parser.add_argument("--no-worker", action="store_true", help="leave approved writes to `signalbox worker`")

    def needs_database(self, options: dict[str, Any]) -> bool:
        """A database of its own that has no tables yet is set up. An upgrade is always the operator's own step."""
        startup.require_sound_settings()
        if connection.vendor == "sqlite" and not connection.introspection.table_names():
            self.announce(f"Setting up a new Signalbox in {home.folder()}.")
            call_command("migrate", verbosity=0)
        return True

    def handle(self, *, host: str, port: int, server: str, workers: int, no_worker: bool, **_: Any) -> None:
        if workers < 1:
            raise Refused("--workers must be 1 or more.")
        startup.require_fit_to_serve(host)
        startup.require_audit_triggers()
        is_new = first_run.is_new()
        release_connection()
        listener = sockets.listen(host, port)
        self.announce(f"Signalbox is at {settings.SIGNALBOX_URL} ({server} on {host}:{listener.getsockname()[1]}).")
        if is_new:
            self.announce("Open this link within an hour to create the first tenant:")
            self.stdout.write(first_run.link())
            self.stdout.flush()
        processes.serve(listener, server=server, processes=workers, with_worker=not no_worker)

import signal
from queue import SimpleQueue
from typing import Any

from foundation.concurrency.threads import release_connection
from platform_core import startup
from platform_core.background import background_work
from platform_core.management.base import SignalboxCommand
from tenants import checks


class Command(SignalboxCommand):
    help = "Runs approved writes and long-running tools, sends notifications, and clears what has expired."
    requires_system_checks = [checks.TAG]

    def handle(self, **_: Any) -> None:
        startup.require_audit_triggers()
        release_connection()
        # Setting an Event from a signal handler can deadlock. This queue is made to be used from one.
        signals: SimpleQueue[int] = SimpleQueue()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: signals.put(received))
        with background_work(with_worker=True):
            self.announce("The worker is running.")
            signals.get()

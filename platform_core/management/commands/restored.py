from typing import Any

from catalog.editing.kinds.base import OPERATOR
from platform_core.management.base import SignalboxCommand
from platform_core.restoring import end_what_was_open


class Command(SignalboxCommand):
    help = "Run it after restoring a backup, before serving. It ends what was open, and signs everyone out."

    def handle(self, **_: Any) -> None:
        ended = end_what_was_open(by=OPERATOR.name)
        self.say(f"Every token and session is ended, and so are {ended} open operations. Check the unknown outcomes.")

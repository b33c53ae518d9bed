import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.db import connection

from foundation.db import sql
from foundation.problems import Refused
from platform_core.management.base import SignalboxCommand, reading


class Command(SignalboxCommand):
    help = "Copies the SQLite database to a new file. It is safe while Signalbox runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        if not sql.is_sqlite():
            raise Refused("This is for SQLite. For PostgreSQL, use `pg_dump --format=custom`.")
        with reading(file):
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        try:
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(file.resolve())])
        except BaseException:
            file.unlink()
            raise
        self.say(f"Saved {file}. Keep the keys too: without them its secrets cannot be read.")

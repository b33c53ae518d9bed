from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from catalog.formats import yamltext
from gateway.changes.impact import Observer
from platform_core.management.base import SignalboxCommand, reading


class Command(SignalboxCommand):
    help = "Applies a YAML bundle: all of it, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--dry-run", action="store_true", help="list the changes and their effect on calls; make none"
        )
        parser.add_argument("--prune", action="store_true", help="also delete what the bundle does not list")

    def handle(self, *, file: Path, dry_run: bool, prune: bool, **_: Any) -> None:
        observer = Observer()
        with reading(file), file.open("rb") as stream:
            source, observe = stream.read(yamltext.MAX_BYTES + 1), observer.watching if dry_run else nullcontext
            changes = bundles.apply(source, by=OPERATOR, dry_run=dry_run, prune=prune, observe=observe)
        for change in changes:
            self.stdout.write(str(change))
        if dry_run and changes:
            impact = observer.impact()
            self.say("\n".join([*impact.replay, impact.voiding]))
        count = f"{len(changes) or 'No'} change{'s' * (len(changes) != 1)}"
        self.say(f"{count} would be made. This was a dry run." if dry_run else f"{count} made.")

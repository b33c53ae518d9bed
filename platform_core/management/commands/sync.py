from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from typing import Any

from catalog.editing import publishing
from catalog.editing.differences import changed_lines
from catalog.editing.editor import editing
from catalog.editing.kinds import CONNECTIONS, TOOLSETS
from catalog.editing.kinds.base import OPERATOR
from catalog.imports import importing, pins, plans
from catalog.imports.offers import Offer
from catalog.imports.plans import Step
from connectors.models import Connection
from foundation.concurrency.loops import wind_down
from foundation.concurrency.threads import wait_for
from foundation.problems import Refused
from foundation.text.display import visible
from foundation.text.jsontext import digest
from gateway.upstream import drift
from gateway.upstream.importing import offers_from
from platform_core.management.base import SignalboxCommand, find_user, in_tenant, reading
from tenants.actors import Actor, actor_for


class Command(SignalboxCommand):
    help = "Imports from an OpenAPI description or an upstream MCP server. What it imports is a draft unless published."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--connection", required=True)
        parser.add_argument("--openapi", default="", metavar="SOURCE", help="a file, a folder, an archive or a URL")
        parser.add_argument("--main", default="", metavar="FILE", help="which description in a folder or an archive")
        parser.add_argument("--publish-to", default="", metavar="TOOLSET", help="also accepts read-only hints")
        parser.add_argument("--search", action="store_true", help="hosts search that toolset instead of listing it")
        parser.add_argument(
            "--only", nargs="+", default=[], metavar="NAME", help="import only the items with these names"
        )
        parser.add_argument("--accept", action="store_true", help="accept an MCP server's changes to imported items")
        parser.add_argument(
            "--user", default="", metavar="EMAIL", help="whose account to list with, if each has their own"
        )
        parser.add_argument("--dry-run", action="store_true", help="show what would change")
        parser.add_argument("--check", action="store_true", help="as --dry-run, and exit with 1 if the source differs")

    def handle(self, *, tenant: str, connection: str, openapi: str, user: str, check: bool, **options: Any) -> None:
        if options["search"] and not options["publish_to"]:
            raise Refused("--search needs the toolset that it is for. Add --publish-to.")
        with in_tenant(tenant):
            row = CONNECTIONS.find(connection)
            if row is None:
                raise Refused(f"There is no connection {connection!r} in {tenant}. Add it to the bundle first.")
            try:
                offers = self._offers(row, openapi, options["main"], actor_for(find_user(user).pk) if user else None)
            finally:
                wait_for(wind_down())
            if check:
                self._check(row, offers, options["only"])
                return
            compares = row.type == "mcp" and not options["dry_run"]
            if compares:
                drift.compare(row, offers)
            self._import(row, _named(plans.plan(row, offers, refresh=options["accept"]), options["only"]), **options)
            if compares:
                self._settle_holds(row, options["only"], accept=options["accept"])

    def _check(self, connection: Connection, offers: list[Offer], only: list[str]) -> None:
        steps = _named(plans.plan(connection, offers, refresh=False), only)
        self._report(steps)
        with editing(OPERATOR, dry_run=True):
            pins.compare(connection, offers if connection.type == "mcp" else [])
            is_held = self._settle_holds(connection, only, accept=False)
        if any(step.action == "unknown" for step in steps):
            raise Refused(f"A listing of {connection.name} failed, so not all of it could be compared.")
        if is_held or any(step.differs for step in steps):
            raise Refused(f"{connection.name} differs from what is pinned.")

    def _settle_holds(self, connection: Connection, only: list[str], *, accept: bool) -> bool:
        """It also covers tools that were not imported. True if any is still held."""
        is_held = False
        for pin in pins.held().filter(connection=connection):
            names = [tool.name for tool in pins.tools_of(pin)]
            if only and set(only).isdisjoint(names):
                continue
            if accept:
                pins.release(pin.pk, digest(pin.offered), by=OPERATOR)
            is_held |= not accept
            state = "released: its change is accepted" if accept else "held: no host can call it until --accept"
            self.stdout.write(f"tool {', '.join(names)} is {state}")
        return is_held

    def _offers(self, connection: Connection, openapi: str, main: str, actor: Actor | None) -> list[Offer]:
        self.say(f"Reading {openapi or connection.name}...")
        if not openapi or openapi.startswith(("http://", "https://")):
            return offers_from(connection, actor, openapi or None, main=main)
        with reading(Path(openapi)):
            return offers_from(connection, actor, Path(openapi), main=main)

    def _import(
        self,
        connection: Connection,
        steps: list[Step],
        *,
        publish_to: str,
        only: list[str],
        accept: bool,
        search: bool,
        dry_run: bool,
        **_: Any,
    ) -> None:
        if connection.type == "mcp" and not accept:
            steps = [
                step.unless_changed("the server changed it; read the diff, then run this with --accept")
                for step in steps
            ]
        if search and not dry_run:
            publishing.let_hosts_search(publish_to, by=OPERATOR)
        waiting = sorted((step for step in steps if step.can_apply and not dry_run), key=importing.order)
        results, total = [step for step in steps if dry_run or not step.can_apply], len(waiting)
        while waiting:
            done = importing.apply_some(connection, waiting, by=OPERATOR, publish_to=publish_to, picked=bool(only))
            results, waiting = results + done, waiting[len(done) :]
            self.say(f"Imported {total - len(waiting)} of {total}.")
        self._report(results)
        planned = [step.after for step in steps if dry_run and step.kind == "tool" and step.can_apply and step.after]
        if publish_to and not search and (overload := publishing.overload(publish_to, planned)):
            self.stdout.write(f"{overload} Run this with --search to let hosts search {publish_to}, or publish fewer.")
        if dry_run or not publish_to:
            self.say(
                "This was a dry run."
                if dry_run
                else "New items are drafts: no host sees them until a toolset holds them."
            )
        elif (toolset := TOOLSETS.find(publish_to)) and "groups" not in TOOLSETS.document(toolset):
            self.say(f"The toolset {publish_to} is not exposed to any group yet.")

    def _report(self, steps: list[Step]) -> None:
        for step in steps:
            if step.action != "unchanged" or step.kept or step.reason or step.notes:
                self.stdout.write(str(step))
            for note in step.all_notes:
                self.stdout.write(f"    note: {note}")
            for _, line in changed_lines(step.before, step.after) if step.action in ("changed", "held") else ():
                self.stdout.write(f"    {visible(line)}")
        self.say(
            ", ".join(f"{count} {action}" for action, count in Counter(s.action for s in steps).items()) or "Nothing."
        )


def _named(steps: list[Step], only: list[str]) -> list[Step]:
    if unknown := set(only) - {step.key for step in steps}:
        raise Refused(f"The source offers nothing named {', '.join(sorted(unknown))}. --dry-run lists the names.")
    return [step for step in steps if not only or step.key in only]

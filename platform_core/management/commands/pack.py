from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from catalog.formats import yamltext
from catalog.imports.packs import loader
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from platform_core.management.base import SignalboxCommand, reading

_MOST_BYTES = 500_000
_NOT_FOR_UPDATES = ("url", "group", "owner", "token_file", "token_env", "username", "ca", "certificate", "key")


class Command(SignalboxCommand):
    help = "Lists the ready-made packs of tools, or prints one as a bundle."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("pack", nargs="?")
        parser.add_argument("--tenant", default=loader.TENANT_PLACEHOLDER, help="the tenant's slug")
        parser.add_argument("--url", help="the service's address, with no API path")
        parser.add_argument("--group", action="append", help="a group that gets the tools; without one, nobody does")
        parser.add_argument("--owner", help="the group whose approvers decide its writes; without one, any approver")
        parser.add_argument(
            "--name", default="", help="names the connection, toolset and tools, as for a second cluster"
        )
        token = parser.add_mutually_exclusive_group()
        token.add_argument("--token-file", type=Path, metavar="FILE", help="a file that holds the token")
        token.add_argument("--token-env", metavar="VARIABLE", help="the server's variable that holds the token")
        parser.add_argument("--username", help="for basic authentication, with the token as the password")
        parser.add_argument("--ca", type=Path, metavar="FILE", help="the service's private certificate authority")
        parser.add_argument("--certificate", type=Path, metavar="FILE", help="a client certificate")
        parser.add_argument("--key", type=Path, metavar="FILE", help="the client certificate's private key")
        parser.add_argument(
            "--update",
            action="store_true",
            help="replace the tools, policy, runbook and prompt of a pack that was added before",
        )

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def handle(self, *, pack: str | None, update: bool, **options: Any) -> None:
        if pack is None:
            for name in loader.names():
                self.stdout.write(f"{name:14}{loader.load(name).description}")
        elif update:
            self._print_update(loader.load(pack), options)
        else:
            self._print(loader.load(pack), options)

    def _print(self, pack: loader.Pack, options: JSON) -> None:
        connection = _connection(options)
        self._write(pack.bundle(options["tenant"], connection, name=options["name"], groups=options["group"] or ()))
        if not options["url"]:
            self.say(f"Replace {loader.URL_PLACEHOLDER} before you apply it, or give --url.")
        if not options["group"]:
            self.say("It gives the tools to nobody. Give --group, or choose groups under Exposure in the console.")
        if options["token_file"] or options["key"]:
            self.say("It holds a secret, so keep it out of version control.")

    def _print_update(self, pack: loader.Pack, options: JSON) -> None:
        for option in filter(options.get, _NOT_FOR_UPDATES):
            flag = f"--{option.replace('_', '-')}"
            raise Refused(f"--update leaves the connection and the toolset alone, so it does not take {flag}.")
        self._write(pack.update(options["tenant"], name=options["name"]))
        self.say("It replaces items of the same names, and any edits to them. `signalbox apply --dry-run` lists them.")

    def _write(self, bundle: JSON) -> None:
        self.stdout.write(yamltext.dump(bundle))
        if bundle["tenant"]["slug"] == loader.TENANT_PLACEHOLDER:
            self.say(f"Replace {loader.TENANT_PLACEHOLDER} before you apply it, or give --tenant.")


def _connection(options: JSON) -> JSON:
    token, ca, certificate, key = (_text_of(options[name]) for name in ("token_file", "ca", "certificate", "key"))
    secret = {"secret": token} if token else {"secret_env": options["token_env"]} if options["token_env"] else {}
    return loader.connection_settings(
        options["url"],
        secret=secret,
        username=options["username"],
        ca=ca,
        certificate=certificate,
        key=key,
        owner=options["owner"],
    )


def _text_of(path: Path | None) -> str:
    if path is None:
        return ""
    with reading(path), path.open("rb") as stream:
        content = stream.read(_MOST_BYTES + 1)
        if not content.strip() or len(content) > _MOST_BYTES:
            raise Refused(f"this must hold text of up to {_MOST_BYTES // 1000} kB, but it is empty or larger")
        return content.decode("utf-8-sig", "replace").strip()

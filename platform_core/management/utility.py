"""Django's command line, without the commands that do not apply or would bypass the audit log."""

import sys
from difflib import get_close_matches

from django.core.management import BaseCommand, ManagementUtility, get_commands

from connectors.apps import operators_apps

_FROM_DJANGO = ("dbshell", "makemigrations", "sendtestemail", "shell", "showmigrations", "sqlmigrate", "startapp")


def _available() -> dict[str, list[str]]:
    """Command names, under the headings of `signalbox help`."""
    theirs = {app.name for app in operators_apps()}
    commands = sorted(get_commands().items())
    return {
        "Commands": [name for name, app in commands if app == "platform_core"],
        "From SIGNALBOX_APPS": [name for name, app in commands if app in theirs],
        "From Django": list(_FROM_DJANGO),
    }


class Utility(ManagementUtility):
    def main_help_text(self, commands_only: bool = False) -> str:
        sections = _available()
        if commands_only:
            return "\n".join(sorted(name for names in sections.values() for name in names))
        lines = ["Run `signalbox help COMMAND` for what a command does, and its options."]
        for heading, names in sections.items():
            summaries = {name: self.fetch_command(name).help.strip().partition(". ")[0].rstrip(".") for name in names}
            lines += ["", f"{heading}:", *(f"  {name:16}{text}" for name, text in summaries.items())] if names else []
        return "\n".join(lines)

    def fetch_command(self, subcommand: str) -> BaseCommand:
        if subcommand not in (names := self.main_help_text(commands_only=True).split()):
            guess = "".join(f" Did you mean {name}?" for name in get_close_matches(subcommand, names, 1))
            sys.exit(f"Signalbox has no command {subcommand!r}.{guess} `signalbox help` lists them.")
        return super().fetch_command(subcommand)

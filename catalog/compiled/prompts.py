"""A prompt, ready to be listed and filled in."""

from functools import cached_property

from catalog.formats.asking import asked_names
from catalog.formats.templating import Template
from catalog.models import Prompt
from foundation.problems import Refused
from foundation.text.jsontext import JSON


class CompiledPrompt:
    def __init__(self, row: Prompt) -> None:
        self.row = row

    @cached_property
    def listing(self) -> JSON:
        optional = {key: getattr(self.row, key) for key in ("title", "description") if getattr(self.row, key)}
        asked = asked_names(self.row.ask)
        arguments = [a | {"required": a.get("required", False) and a["name"] not in asked} for a in self.row.arguments]
        return {"name": self.row.name, **optional, "arguments": arguments}

    @property
    def properties(self) -> JSON:
        return {argument["name"]: {"type": "string"} for argument in self.row.arguments}

    def known_arguments(self, arguments: JSON) -> JSON:
        declared = {argument["name"]: argument.get("required", False) for argument in self.row.arguments}
        if missing := [name for name, required in declared.items() if required and name not in arguments]:
            raise Refused(f"The prompt {self.row.name} needs the argument {', '.join(missing)}.")
        return {name: value for name, value in arguments.items() if name in declared}

    def messages(self, arguments: JSON) -> list[JSON]:
        """Each has a role, and either its text or the URI of a runbook."""
        return [{"role": role, key: template.render(arguments)} for role, key, template in self._templates]

    @cached_property
    def _templates(self) -> list[tuple[str, str, Template]]:
        messages = self.row.messages or [{"text": self.row.template}]
        return [(m.get("role", "user"), k, Template(m[k])) for m in messages for k in ("text", "runbook") if k in m]

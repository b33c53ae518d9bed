"""A prompt, ready to be listed and filled in."""

from functools import cached_property

from catalog.models import Prompt
from catalog.templating import Template
from foundation.jsontext import JSON
from foundation.problems import Refused


class CompiledPrompt:
    def __init__(self, row: Prompt) -> None:
        self.row = row

    @cached_property
    def listing(self) -> JSON:
        optional = {key: getattr(self.row, key) for key in ("title", "description") if getattr(self.row, key)}
        return {"name": self.row.name, **optional, "arguments": [{"required": False} | a for a in self.row.arguments]}

    def known_arguments(self, arguments: JSON) -> JSON:
        declared = {argument["name"]: argument.get("required", False) for argument in self.row.arguments}
        if missing := [name for name, required in declared.items() if required and name not in arguments]:
            raise Refused(f"The prompt {self.row.name} needs the argument {', '.join(missing)}.")
        return {name: value for name, value in arguments.items() if name in declared}

    def messages(self, arguments: JSON) -> list[JSON]:
        return [{"role": "user", "content": {"type": "text", "text": self._template.render(arguments)}}]

    @cached_property
    def _template(self) -> Template:
        return Template(self.row.template)

"""Arguments that Signalbox sets from the verified caller, and that hosts never see."""

import re
from collections.abc import Callable
from typing import Any

from catalog.formats.templating import Template
from foundation.text.jsontext import JSON
from tenants.actors import Actor


class FixedArguments:
    def __init__(self, given: JSON) -> None:
        """Each text in it is a template. Raises ValueError if one is not valid."""
        self._templates = _each_text(given, _template)

    def values(self, actor: Actor) -> JSON:
        # Only what cannot change between an approval and its execution.
        variables = {"actor": {"email": actor.email}, "tenant": actor.tenant}
        return dict(_each_text(self._templates, lambda template: template.render(variables)))


def _template(source: str) -> Template:
    template = Template(source)
    uses = re.findall(r"\bactor\b(?!\.email\b)", " ".join(re.findall(r"\{[{%].*?[%}]\}", source, re.DOTALL)))
    if uses or template.names - {"actor", "tenant"}:
        raise ValueError("a fixed value can use only {{ actor.email }} and {{ tenant }}")
    return template


def _each_text(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str | Template) else value

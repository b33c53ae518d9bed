"""Runbooks and prompts."""

from collections.abc import Collection
from typing import Annotated

from pydantic import Field

from catalog.kinds.base import Author, Kind
from catalog.models import Prompt, Runbook
from catalog.specs import Line, Name, Paragraph, Spec, Text, Uri, place, shaped
from catalog.templating import MAX_OUTPUT, Template


def check_template(source: str, names: Collection[str]) -> None:
    if unknown := sorted(Template(source).names - set(names)):
        raise ValueError(f"there is no argument {unknown[0]!r}; there are {', '.join(names) or 'none'}")


class RunbookSpec(Spec):
    uri: Uri
    title: Line = ""
    description: Paragraph = ""
    text: Text


class RunbookKind(Kind[Runbook, RunbookSpec]):
    name = "runbook"
    key = "uri"
    columns = ("uri", "title", "description", "text")
    model = Runbook
    spec = RunbookSpec


class PromptArgument(Spec):
    name: Annotated[str, shaped(r"[A-Za-z][A-Za-z0-9_]{0,63}", "use letters, digits and underscores")]
    description: Paragraph = ""
    required: bool = False


class PromptSpec(Spec):
    name: Name
    title: Line = ""
    description: Paragraph = ""
    arguments: list[PromptArgument] = Field(default=[], max_length=50)
    template: Annotated[Text, Field(max_length=MAX_OUTPUT)]


class PromptKind(Kind[Prompt, PromptSpec]):
    name = "prompt"
    columns = ("name", "title", "description", "arguments", "template")
    model = Prompt
    spec = PromptSpec

    def store(self, row: Prompt, spec: PromptSpec, by: Author) -> None:
        names = [argument.name for argument in spec.arguments]
        with place("arguments"):
            if len(set(names)) < len(names):
                raise ValueError("two arguments have the same name")
        with place("template"):
            check_template(spec.template, names)
        super().store(row, spec, by)

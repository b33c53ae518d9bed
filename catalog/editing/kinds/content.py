"""Runbooks and prompts."""

import re
from base64 import b64decode
from collections.abc import Collection
from functools import lru_cache
from typing import Annotated, Literal

from django.db.models import QuerySet
from pydantic import Field

from catalog.editing.kinds.base import Author, Kind, look_up_connection
from catalog.formats.asking import Asks, check_asks
from catalog.formats.specs import Line, Name, Paragraph, Spec, Suggestions, Text, Uri, place, shaped
from catalog.formats.templating import MAX_OUTPUT, Template
from catalog.formats.uris import uri_template
from catalog.models import Prompt, Runbook
from connectors.models import Connection
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON

MAX_TEMPLATE_RUNBOOK = 50_000
# Text on one line around values, and around tests of whether they were given. Imports write these by the thousand.
_SIMPLE = re.compile(r"(\{\{ \w{1,64} \}\}|\{% (if \w{1,64} is defined|endif) %\}|[^{}\r\n]){0,2000}")
_TEXT = re.compile(r"(?:^|(?<=\}))[^{}]+")


@lru_cache(maxsize=256)
def _names_in_outline(source: str) -> frozenset[str]:
    return frozenset(Template(source).names)


def check_template(source: str, names: Collection[str]) -> None:
    """Compiling takes a millisecond, so simple templates that differ only in their text are checked once."""
    is_simple = _SIMPLE.fullmatch(source)
    used = _names_in_outline(_TEXT.sub("-", source)) if is_simple else Template(source).names
    if unknown := sorted(used - set(names)):
        raise ValueError(f"there is no argument {unknown[0]!r}; there are {', '.join(names) or 'none'}")


def _check_suggestions(suggest: JSON, names: Collection[str]) -> None:
    for name in suggest.keys() - set(names):
        raise Invalid.at("suggest", name, message=f"there is no such argument; there are {', '.join(names) or 'none'}")


def upstream_server(name: str | None) -> Connection | None:
    connection = look_up_connection(name)
    if connection and connection.type != "mcp":
        raise Invalid.at("connection", message=f"{name} is not an MCP server")
    return connection


class RunbookSpec(Spec):
    uri: Uri
    title: Line = ""
    description: Paragraph = ""
    mime_type: Line = ""
    # Its own text, or the MCP server that it is read from.
    text: Text = ""
    base64: bool = False
    suggest: Suggestions = {}
    connection: Name | None = None


class RunbookKind(Kind[Runbook, RunbookSpec]):
    name = "runbook"
    key = "uri"
    columns = ("uri", "title", "description", "mime_type", "text", "base64", "suggest")
    model = Runbook
    spec = RunbookSpec
    comes_in_numbers = True

    def rows(self) -> QuerySet[Runbook]:
        return Runbook.objects.select_related("connection")

    def references(self, row: Runbook) -> JSON:
        return {"connection": row.connection and row.connection.name}

    def store(self, row: Runbook, spec: RunbookSpec, by: Author) -> None:
        if bool(spec.text) == bool(spec.connection):
            raise Invalid.at("text", message="a runbook needs its text, or the connection that it is read from")
        row.connection = upstream_server(spec.connection)
        with place("uri"):
            names = uri_template(spec.uri).variable_names if "{" in spec.uri else []
        _check_suggestions(spec.suggest, names)
        if spec.base64 and (names or not spec.mime_type or not spec.text):
            raise Invalid.at("base64", message="this needs text, a mime_type, and a URI that is not a template")
        with place("text"):
            if spec.base64:
                b64decode("".join(spec.text.split()), validate=True)
            elif "{" in spec.uri:
                if len(spec.text) > MAX_TEMPLATE_RUNBOOK:
                    raise ValueError(
                        f"a runbook that is a template can have {MAX_TEMPLATE_RUNBOOK:,} characters at most"
                    )
                check_template(spec.text, names)
        super().store(row, spec, by)

    def before_removal(self, row: Runbook, by: Author) -> None:
        embedding = Prompt.objects.exclude(messages=[]).values_list("name", "messages")
        if names := [name for name, turns in embedding if any(turn.get("runbook") == row.uri for turn in turns)]:
            raise Refused(f"The runbook {row} is still used by the prompt {', '.join(names)}.")


def _require_runbook(uri: str) -> None:
    """A URI that is filled in from arguments can only be checked when it is used."""
    if uri and not Template(uri).names and not Runbook.objects.filter(uri=uri).exists():
        templates = Runbook.objects.filter(uri__contains="{").values_list("uri", flat=True)
        if not any(uri_template(template).match(uri) is not None for template in templates):
            raise Invalid.at("runbook", message=f"there is no runbook {uri!r} in this tenant")


class PromptArgument(Spec):
    name: Annotated[str, shaped(r"[A-Za-z][A-Za-z0-9_.-]{0,63}", "use letters, digits and underscores")]
    description: Paragraph = ""
    required: bool = False


class PromptMessage(Spec):
    role: Literal["user", "assistant"] = "user"
    # Both are templates: of the message's text, or of the URI of a runbook to embed.
    text: Paragraph = ""
    runbook: Line = ""


class PromptSpec(Spec):
    name: Name
    title: Line = ""
    description: Paragraph = ""
    arguments: list[PromptArgument] = Field(default=[], max_length=50)
    # Its own template, or a prompt of an MCP server.
    template: Annotated[Text, Field(max_length=MAX_OUTPUT)] = ""
    messages: list[PromptMessage] = Field(default=[], max_length=20)
    ask: Asks = {}
    suggest: Suggestions = {}
    connection: Name | None = None
    mcp: Line = ""


class PromptKind(Kind[Prompt, PromptSpec]):
    name = "prompt"
    columns = ("name", "title", "description", "arguments", "template", "messages", "ask", "suggest", "mcp")
    model = Prompt
    spec = PromptSpec
    comes_in_numbers = True

    def rows(self) -> QuerySet[Prompt]:
        return Prompt.objects.select_related("connection")

    def references(self, row: Prompt) -> JSON:
        return {"connection": row.connection and row.connection.name}

    def store(self, row: Prompt, spec: PromptSpec, by: Author) -> None:
        sources = [source for source in (spec.template, spec.messages, spec.connection) if source]
        if len(sources) != 1 or bool(spec.connection) != bool(spec.mcp):
            raise Invalid.at(
                "template",
                message="a prompt needs one of: its template, its messages, or a connection and its name there (mcp)",
            )
        row.connection = upstream_server(spec.connection)
        names = [argument.name for argument in spec.arguments]
        with place("arguments"):
            if len(set(names)) < len(names):
                raise ValueError("two arguments have the same name")
        with place("template"):
            check_template(spec.template, names)
        for index, message in enumerate(spec.messages):
            with place("messages", index):
                if bool(message.text) == bool(message.runbook):
                    raise ValueError("a message has either text or a runbook")
                check_template(message.text or message.runbook, names)
                _require_runbook(message.runbook)
        check_asks(spec.ask, {name: {"type": "string"} for name in names})
        _check_suggestions(spec.suggest, names)
        super().store(row, spec, by)

"""A write's `version`: how to read the version of the object that it changes, and how to pass it on."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from catalog.compiled.tools import input_schema_of, python_function
from catalog.compiled.versioning import IF_MATCH, steps_in
from catalog.editing.kinds.content import check_template
from catalog.formats.specs import Line, Name, Spec, place, shaped
from catalog.models import OBJECT_VERSION, ImportedItem, Tool
from connectors.http.mapping import HttpMapping
from connectors.http.selection import check_expression
from foundation.problems import Invalid
from foundation.text.jsontext import JSON

POINTER = r"(/([^~/]|~[01])*)+"
_SEND_AS = shaped(
    rf"{POINTER}|\w[\w.-]{{0,63}}", f"write {IF_MATCH}, an argument's name, or a JSON Pointer into the body"
)


# The limit exists because every call of the read evaluates all of them.
_MOST_SELECTIONS = 4


class VersionSpec(Spec):
    tool: Name
    arguments: dict[str, Any] = {}
    source: Literal["caller", "request"] = Field(default="caller", alias="from")
    select: Annotated[str, Field(max_length=500), AfterValidator(check_expression)] | None = None
    pointer: Annotated[str, shaped(POINTER, "write a JSON Pointer, such as /version")] | None = None
    send_as: Annotated[Line, _SEND_AS] | None = None


def check_companion(row: Tool, reader: Tool | None, arguments: JSON, properties: JSON, what: str) -> Tool:
    """For a read that Signalbox makes before a write, with arguments filled in from the write's."""
    if reader is None or reader.kind != Tool.Kind.READ or reader.pk == row.pk:
        raise Invalid.at("tool", message=f"the {what} must come from a read tool")
    if (reader.http or {}).get("job"):
        raise Invalid.at("tool", message=f"the {what} cannot come from a tool that follows a job")
    schema = input_schema_of(reader)
    for name, value in arguments.items():
        with place("arguments", name):
            if schema.get("properties") and name not in schema["properties"] and not schema.get("additionalProperties"):
                raise ValueError(f"{reader} has no such argument; it has {', '.join(schema['properties'])}")
            if isinstance(value, str):
                check_template(value, properties)
    if missing := [name for name in schema.get("required", ()) if name not in arguments]:
        raise Invalid.at("arguments", message=f"{reader} needs {' and '.join(missing)}")
    return reader


def check_version(row: Tool, spec: VersionSpec, http: HttpMapping | None, properties: JSON) -> None:
    reader = check_companion(row, row.version_reader, spec.arguments, properties, "version")
    if OBJECT_VERSION in properties and spec.source == "caller":
        message = f"the tool has its own argument {OBJECT_VERSION}; name that in send_as, or write `from: request`"
        raise Invalid.at("from", message=message)
    if spec.send_as and spec.pointer is None and not reader.http:
        raise Invalid.at("pointer", message="say where the version is in the tool's result, as in /version")
    others = Tool.objects.filter(version_reader=reader).order_by().values_list("pk", "version_check")
    selections = {check.get("select") for pk, check in others if pk != row.pk}
    if len((selections | {spec.select}) - {None}) > _MOST_SELECTIONS:
        message = f"the writes that use {reader} can select {_MOST_SELECTIONS} different parts at most; copy that tool"
        raise Invalid.at("select", message=message)
    if spec.send_as:
        with place("send_as"):
            _check_http(row, spec.send_as, http) if http else _check_argument(row, spec.send_as)
            _check_room(steps_in(spec.send_as), http, properties)


def _check_room(steps: list[str], http: HttpMapping | None, properties: JSON) -> None:
    argument = http.argument_for_field(steps[0]) if http else steps[0]
    schema = properties.get(argument or "")
    if steps[1:] and isinstance(schema, dict) and schema.get("type") in ("string", "integer", "number", "boolean"):
        raise ValueError(f"{argument} is of type {schema['type']}, so the version cannot go inside it")


def _check_argument(row: Tool, send_as: str) -> None:
    """A Python function, and a tool that was imported from an MCP server, say which arguments there are."""
    if send_as.lower() == IF_MATCH.lower():
        raise ValueError("only an HTTP tool has headers; name an argument")
    name = steps_in(send_as)[0]
    if row.python:
        if name not in python_function(row).parameters.model_fields:
            raise ValueError(f"name the parameter of {row.python} that takes the version")
        return
    imported = ImportedItem.objects.filter(connection=row.connection, kind="tool", source=row.mcp).first()
    known = {*_properties(row.input_schema), *_properties(imported and imported.document.get("input_schema"))}
    if name not in known and (imported or "." in name):
        raise ValueError(f"the server's tool has no argument {name!r}{_as_pointer(name)}")


def _check_http(row: Tool, send_as: str, http: HttpMapping) -> None:
    if send_as.startswith("/"):
        if http.encoding != "json":
            raise ValueError("a JSON Pointer needs a JSON body; write `body: json` under http")
    elif send_as.lower() == IF_MATCH.lower():
        if send_as != IF_MATCH:
            raise ValueError(f"write the header as {IF_MATCH}")
    elif send_as not in (*http.parameters, *http.placeholders):
        _check_unplaced(send_as, http, is_declared=send_as in _properties(row.input_schema))


def _check_unplaced(name: str, http: HttpMapping, *, is_declared: bool) -> None:
    """It would go where other arguments go: into the body, or the query if there is none."""
    if http.encoding == "text" or any(parameter.place == "payload" for parameter in http.parameters.values()):
        raise ValueError(
            f"another argument is the whole body; write a JSON Pointer into it, such as /{name.replace('.', '/')}"
        )
    if not is_declared and re.match(r"(?i)(x|if)-", name):
        raise ValueError(f"this would not be sent as a header; add `{name}: {{in: header}}` under http.parameters")
    if not is_declared and "." in name and http.encoding == "json":
        raise ValueError(f"this would be sent as one flat key{_as_pointer(name)}")


def _as_pointer(name: str) -> str:
    return f"; for a nested field, write /{name.replace('.', '/')}" if "." in name else ""


def _properties(schema: Any) -> JSON:
    return dict((schema or {}).get("properties", {}))

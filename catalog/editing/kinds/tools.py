import json
import re
from typing import Any, Literal

from django.db.models import QuerySet
from pydantic import Field

from catalog.compiled.fixed import FixedArguments
from catalog.compiled.tools import input_schema_of, python_function
from catalog.editing.kinds.base import Author, Kind, look_up_connection, look_up_one, require_unmatched
from catalog.editing.kinds.content import check_template
from catalog.editing.kinds.imported import DERIVED, fitted
from catalog.editing.kinds.rules import check_rules, groups_in
from catalog.editing.kinds.versions import POINTER, VersionSpec, check_companion, check_version
from catalog.formats.asking import Asks, check_asks
from catalog.formats.schemas import check_header_marks, check_schema, without_wording
from catalog.formats.specs import Line, Name, Paragraph, Relay, Spec, Uri, place
from catalog.models import BUILT_IN_TOOLS, OBJECT_VERSION, OPERATION_KEY, OPERATION_REASON, ImportedItem, Runbook, Tool
from catalog.policy.conditions import check_success, check_text, variables_in
from catalog.policy.rules import Rule
from connectors.http.mapping import HttpMapping
from foundation.problems import Invalid
from foundation.text.jsontext import JSON, same

_WORDING = ("title", "description")


class PreviewSpec(Spec):
    tool: Name
    arguments: dict[str, Any] = {}


class ToolSpec(Spec):
    name: Name
    title: Line = ""
    description: Paragraph = ""
    kind: Literal["read", "write"] | None = None
    long_running: bool = False
    requires_task: bool = False
    connection: Name | None = None
    http: HttpMapping | None = None
    mcp: Line = ""
    mcp_arguments: dict[Line, Line] = {}
    python: Line = ""
    input_schema: dict[str, Any] | None = None
    annotations: dict[Literal["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"], bool] = {}
    output_schema: dict[str, Any] | None = None
    sensitive: list[Line] = []
    returns_secrets: bool = False
    fixed: dict[Line, Any] = {}
    ask: Asks = {}
    relay: Relay = []
    target: Paragraph = ""
    effect: Paragraph = ""
    runbook: Uri | None = None
    version: VersionSpec | None = None
    preview: PreviewSpec | None = None
    rules: list[Rule] = Field(default=[], max_length=50)


class ToolKind(Kind[Tool, ToolSpec]):
    name = "tool"
    columns = (
        *("name", "title", "description", "kind", "long_running", "http", "mcp", "python", "annotations"),
        *("input_schema", "sensitive", "target", "effect", "rules", "requires_task", "output_schema", "ask", "relay"),
        *("mcp_arguments", "fixed", "returns_secrets"),
    )
    model = Tool
    spec = ToolSpec
    comes_in_numbers = True

    def rows(self) -> QuerySet[Tool]:
        return Tool.objects.select_related("tenant", "connection", "runbook", "version_reader", "preview_reader")

    def references(self, row: Tool) -> JSON:
        return {
            "connection": row.connection and row.connection.name,
            "runbook": row.runbook and row.runbook.uri,
            "version": row.version_reader and {"tool": row.version_reader.name, **row.version_check},
            "preview": row.preview_reader
            and PreviewSpec(tool=row.preview_reader.name, arguments=row.preview_arguments).document(),
        }

    def hidden(self, row: Tool) -> Any:
        return row.url_secrets

    hidden_in_request = hidden

    def required_groups(self, spec: ToolSpec) -> list[str]:
        return groups_in(spec.rules)

    def before_removal(self, row: Tool, by: Author) -> None:
        require_unmatched(self.section, row)

    def _definition(self, row: Tool) -> str:
        """All but its wording."""
        document = self.document(row) | {"input_schema": without_wording(row.input_schema)}
        return json.dumps([{key: value for key, value in document.items() if key not in _WORDING}, row.url_secrets])

    def store(self, row: Tool, spec: ToolSpec, by: Author) -> None:
        if spec.name in BUILT_IN_TOOLS:
            raise Invalid.at("name", message="this is the name of a built-in tool")
        spec = _with_imported_parts_fitted(row, self.document(row), spec) if row.pk else spec
        definition = row.pk and self._definition(row)
        self.assign(row, spec)
        row.connection = look_up_connection(spec.connection)
        row.runbook = look_up_one(Runbook, "uri", spec.runbook, "runbook")
        row.version_reader = look_up_one(Tool, "name", spec.version.tool if spec.version else None, "version", "tool")
        row.version_check = spec.version and {k: v for k, v in spec.version.document().items() if k != "tool"}
        row.preview_reader = look_up_one(Tool, "name", spec.preview.tool if spec.preview else None, "preview", "tool")
        row.preview_arguments = spec.preview.arguments if spec.preview else {}
        row.keep_in_scope()
        _hide_credentials(row)
        row.kind = _check_python(row, spec) if spec.python else _check_remote(row, spec)
        properties = input_schema_of(row).get("properties", {})
        _check_arguments(spec, properties)
        _check_fixed(row, spec)
        _check_protocol(row, spec, properties)
        _check_rules(row, spec)
        if row.kind == Tool.Kind.READ:
            _check_read(spec)
        else:
            _check_write(row, spec, properties)
        is_as_defined = definition and definition == self._definition(row)
        row.unchanged_since = (row.unchanged_since or row.version) if is_as_defined else None
        row.save()


def _with_imported_parts_fitted(row: Tool, stored: JSON, spec: ToolSpec) -> ToolSpec:
    """So an imported write can be made a read, or have an argument fixed, without first editing its effect."""
    record = ImportedItem.objects.filter(connection=row.connection_id, kind="tool", key=row.name).first()
    if not record:
        return spec
    document = spec.document()
    earlier, now = (fitted(record.document, tool) for tool in (stored, document))
    untouched = [key for key in DERIVED if key in document and same(document[key], earlier.get(key))]
    return ToolSpec.parse(document | {key: now.get(key) for key in untouched})


def _hide_credentials(row: Tool) -> None:
    [path] = row.hide_credentials(
        (row.http or {}).get("path", ""), scope=row.connection.origin if row.connection else ""
    )
    row.http = row.http and row.http | {"path": path}


def _check_python(row: Tool, spec: ToolSpec) -> str:
    for key in ("connection", "http", "mcp", "input_schema"):
        if getattr(spec, key):
            raise Invalid.at(key, message="a Python tool does not take this; its function supplies it")
    with place("python"):
        function = python_function(row)
    if spec.kind == "read" and function.kind != "read":
        raise Invalid.at("kind", message=f"{spec.python} is declared a write in its code")
    return spec.kind or function.kind


def _check_remote(row: Tool, spec: ToolSpec) -> str:
    if row.connection is None:
        raise Invalid.at("connection", message="a tool needs a connection, or a python function")
    needed = row.connection.type
    if (bool(spec.http), bool(spec.mcp)) != (needed == "http", needed == "mcp"):
        raise Invalid.at(needed, message=f"a tool on an {needed} connection needs `{needed}`, and not the other")
    schema = spec.input_schema or {"type": "object"}
    with place("input_schema"):
        check_schema(schema)
        if schema.get("type") != "object":
            raise Invalid.at("type", message="the arguments must be `type: object`")
    known = {*schema.get("properties", {}), *spec.fixed, spec.version and spec.version.send_as}
    for key, names in (("path", spec.http.placeholders), ("parameters", spec.http.parameters)) if spec.http else ():
        if unknown := [name for name in names if name not in known]:
            raise Invalid.at("http", key, message=f"{{{unknown[0]}}} is not a property in input_schema")
    if spec.http and spec.http.success:
        with place("http", "success"):
            check_success(spec.http.success)
    if spec.http and (job := spec.http.job):
        for key, check in (("url", check_text), ("done", check_success), ("success", check_success)):
            with place("http", "job", key):
                check(getattr(job, key) or "true")
    return spec.kind or Tool.Kind.WRITE


def _check_arguments(spec: ToolSpec, properties: JSON) -> None:
    for index, name in enumerate(spec.sensitive):
        if name not in properties and not re.fullmatch(POINTER, name):
            message = (
                f"the tool has no argument {name!r}; for a place in its result, write a JSON Pointer such as /data"
            )
            raise Invalid.at("sensitive", index, message=message)
    for key in ("target", "effect"):
        with place(key):
            check_template(getattr(spec, key), properties)


def _check_fixed(row: Tool, spec: ToolSpec) -> None:
    with place("fixed"):
        FixedArguments(spec.fixed)
        for name in spec.fixed.keys() - python_function(row).parameters.model_fields.keys() if spec.python else ():
            raise ValueError(f"{spec.python} has no parameter {name!r}")
        for name in spec.fixed.keys() & {
            OPERATION_KEY,
            OPERATION_REASON,
            OBJECT_VERSION,
            spec.version and spec.version.send_as,
        }:
            raise ValueError(f"Signalbox already sets {name}")
    if spec.mcp_arguments and not spec.mcp:
        raise Invalid.at("mcp_arguments", message="only a tool of an MCP server has this")
    if len(set(spec.mcp_arguments.values())) < len(spec.mcp_arguments):
        raise Invalid.at("mcp_arguments", message="two arguments would have the same name at the server")


def _check_protocol(row: Tool, spec: ToolSpec, properties: JSON) -> None:
    with place("input_schema"):
        check_header_marks(input_schema_of(row))
    check_asks(
        spec.ask, {name: part for name, part in properties.items() if {name, f"/{name}"}.isdisjoint(spec.sensitive)}
    )
    if spec.requires_task and not spec.long_running:
        raise Invalid.at("requires_task", message="this needs `long_running: true`")
    if spec.relay and not spec.python:
        raise Invalid.at("relay", message="only a Python tool has this; for an MCP server, set it on the connection")
    for key in ("relay", "output_schema"):
        if getattr(spec, key) and (row.kind != Tool.Kind.READ or spec.long_running or (spec.http and spec.http.job)):
            raise Invalid.at(key, message="only a read that is not long-running has this")
    with place("output_schema"):
        check_schema(spec.output_schema or {})
        if spec.output_schema and spec.output_schema.get("type") != "object":
            raise Invalid.at("type", message="the result must be `type: object`")


def _check_rules(row: Tool, spec: ToolSpec) -> None:
    check_rules(spec.rules, input_schema_of(row), for_reads=row.kind == Tool.Kind.READ)
    for index, rule in enumerate(spec.rules):
        if not spec.version and "object" in variables_in(rule.when):
            raise Invalid.at("rules", index, "when", message="only a write that has `version` has an object to read")


def _check_read(spec: ToolSpec) -> None:
    for key in ("version", "effect", "preview"):
        if getattr(spec, key):
            raise Invalid.at(key, message="only a write has this")


def _check_write(row: Tool, spec: ToolSpec, properties: JSON) -> None:
    for name in {OPERATION_KEY, OPERATION_REASON} & properties.keys():
        raise Invalid.at("input_schema", message=f"Signalbox adds {name} to a write itself; leave it out")
    if row.pk and (dependant := row.reads_version_for.first()):
        raise Invalid.at("kind", message=f"{dependant} reads its version with this tool, so it must stay a read")
    if row.pk and (dependant := row.previews.first()):
        raise Invalid.at("kind", message=f"{dependant} has this tool as its preview, so it must stay a read")
    if spec.preview:
        with place("preview"):
            check_companion(row, row.preview_reader, spec.preview.arguments, properties, "preview")
    if spec.version:
        with place("version"):
            check_version(row, spec.version, spec.http, properties)

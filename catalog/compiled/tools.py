"""A tool, ready to be listed and called. Its costly parts are built on first use."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from catalog.compiled.connecting import connector_for
from catalog.compiled.fixed import FixedArguments
from catalog.compiled.versioning import IF_MATCH, Versioning, steps_in
from catalog.formats.asking import asked_names
from catalog.formats.quoting import arguments_without_text, unquoted
from catalog.formats.schemas import Validator, may_mark_headers
from catalog.formats.templating import Template, filled_in
from catalog.models import OBJECT_VERSION, OPERATION_KEY, OPERATION_REASON, Policy, Tool, Toolset
from catalog.policy.evaluation import Rules
from catalog.policy.policies import Governance, SharedPolicy, ToolFacts, governance_of
from connectors.base import Connector
from connectors.http.mapping import BodyValue, HttpMapping
from connectors.python.registry import PythonTool, registry
from foundation.problems import Refused
from foundation.text.credentials import mask_credentials
from foundation.text.jsontext import JSON, in_one_spelling
from foundation.text.masking import mask_places, secrets_at
from tenants.actors import Actor

MAX_REASON_LENGTH = 2000

KEY_SCHEMA = {
    "type": "string",
    "minLength": 1,
    "maxLength": 200,
    "description": (
        "Names this one intended action. Make up a new, unique key (such as a UUID) for each action you intend. "
        "If you repeat the call after an error, a timeout or a lost reply, send the same key and the same "
        "arguments: you get the first call's result, and nothing happens twice."
    ),
}
REASON_SCHEMA = {
    "type": "string",
    "maxLength": MAX_REASON_LENGTH,
    "description": "Why the user wants this, in their words. Leave it out if they gave no reason: they will be asked.",
}
_VERSION_SCHEMA = {
    "type": "string",
    "maxLength": 1000,
    "description": "The version of the object that you read. If it has changed since, nothing is done.",
}
# With any of these, the schema itself says which other arguments there may be.
_OPEN_KEYWORDS = (
    *("additionalProperties", "unevaluatedProperties", "dependentSchemas", "$ref", "$dynamicRef"),
    *("allOf", "anyOf", "oneOf", "if"),
)
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def python_function(row: Tool) -> PythonTool:
    """Raises ValueError in the same words whether the function is missing or is not granted to the tenant."""
    function = registry.get(row.python)
    if function is None or not function.is_among(row.tenant.python_tools):
        raise ValueError(
            f"no Python tool {row.python!r} is available to this tenant; write app.function, where the operator "
            "installs the app with SIGNALBOX_APPS and grants it under tenant.python_tools"
        )
    return function


def input_schema_of(row: Tool) -> JSON:
    """What a caller may send. Signalbox sets the fixed arguments and the object's version, so they are left out."""
    schema: JSON = python_function(row).input_schema() if row.python else dict(row.input_schema or _NO_ARGUMENTS)
    if ours := {_argument_for_version(row), *row.fixed} & schema.get("properties", {}).keys():
        schema["properties"] = {name: part for name, part in schema["properties"].items() if name not in ours}
        schema["required"] = [name for name in schema.get("required", ()) if name not in ours]
    return schema


def _argument_for_version(row: Tool) -> str | None:
    """A pointer to a field of the body overwrites the argument that would go there."""
    send_as = (row.version_check or {}).get("send_as")
    if not send_as or len(steps := steps_in(send_as)) > 1:
        return None
    is_in_body = row.http and send_as.startswith("/")
    return HttpMapping.model_validate(row.http).argument_for_field(steps[0]) if is_in_body else steps[0]


def facts_of(row: Tool, *, is_write: bool, toolsets: Iterable[str]) -> ToolFacts:
    connection, owner = (row.connection.name, row.connection.owner) if row.connection else ("", "")
    kind, method = "write" if is_write else "read", (row.http or {}).get("method", "")
    return ToolFacts(row.name, kind, connection, method, owner, frozenset(toolsets))


class CompiledTool:
    def __init__(self, row: Tool, policies: Sequence[SharedPolicy], toolsets: Iterable[str]) -> None:
        """`toolsets` are those that hold it. Raises ValueError for a Python tool that is no longer available."""
        self.row = row
        self.name = row.name
        self.function = python_function(row) if row.python else None
        # The code may have become a write since the tool was saved.
        self.is_write = Tool.Kind.WRITE in (row.kind, self.function and self.function.kind)
        self.is_atomic = bool(self.function and self.function.atomic)
        self.send_version_as: str | None = (row.version_check or {}).get("send_as")
        self.has_job = bool(row.http and row.http.get("job"))
        self.facts, self._policies = facts_of(row, is_write=self.is_write, toolsets=toolsets), policies
        # How each write that uses this read finds its version. The catalog fills it in.
        self.supplies: set[Versioning] = set()

    @classmethod
    def alone(cls, row: Tool) -> "CompiledTool":
        """Outside a catalog, for a row that may not be saved."""
        return cls(row, Policy.compiled(), Toolset.objects.filter(tools__name=row.name).values_list("name", flat=True))

    @cached_property
    def is_operation(self) -> bool:
        """Whether a call gets a durable record, and a status that can be asked for."""
        return self.is_write or self.row.long_running or self.has_job

    @property
    def seconds(self) -> float:
        """How long a call may take."""
        return self.function.timeout if self.function else self.row.connection.seconds if self.row.connection else 0

    @cached_property
    def relays(self) -> list[str]:
        """An operation outlives the request that began it, so there is no host to relay to."""
        return [] if self.is_operation else list((self.row.connection or self.row).relay)

    @cached_property
    def output_validator(self) -> Validator | None:
        return Validator(self.row.output_schema) if self.row.output_schema else None

    @cached_property
    def connector(self) -> Connector:
        return connector_for(self.row, self.function, self.input_schema, self._version_place)

    @cached_property
    def versioning(self) -> Versioning | None:
        if (reader := self.row.version_reader) is None:
            return None
        places = [*self.secret_places, *self.result_places, *map(steps_in, reader.sensitive)]
        return Versioning.of(self.row.version_check, places)

    @cached_property
    def takes_version(self) -> bool:
        """Whether it takes `object_version`. It cannot if it has its own argument by that name."""
        return bool(self.row.version_reader) and OBJECT_VERSION not in self.input_schema.get("properties", {})

    @property
    def needs_callers_version(self) -> bool:
        """Whether a caller who can read the object must pass its version."""
        return self.takes_version and self.row.version_check.get("from") != "request"

    @cached_property
    def secret_places(self) -> list[list[str]]:
        """The places to mask in its arguments, and in the object or reply that a person is shown."""
        return list(map(steps_in, self.row.sensitive))

    @cached_property
    def result_places(self) -> list[list[str]]:
        """A write often answers with the object, so it also masks what the read of that object masks."""
        rows = self.row, self.row.version_reader, self.row.connection
        return [steps_in(place) for row in rows if row for place in row.sensitive if place.startswith("/")]

    @cached_property
    def _version_place(self) -> list[str]:
        return steps_in(self.send_version_as) if self.send_version_as and self.send_version_as[0] == "/" else []

    @cached_property
    def input_schema(self) -> JSON:
        return input_schema_of(self.row)

    @cached_property
    def marks_headers(self) -> bool:
        return may_mark_headers(self.input_schema)

    @cached_property
    def validator(self) -> Validator:
        schema = self.input_schema
        # An argument that nobody declared would be passed on unchecked, and logged even if it is a misspelled secret.
        if (schema.get("properties") or self.row.fixed) and schema.keys().isdisjoint(_OPEN_KEYWORDS):
            schema = schema | {"additionalProperties": False}
        return Validator(schema)

    @cached_property
    def added_schema(self) -> JSON:
        """The arguments that Signalbox adds to a write. They are never passed on."""
        if not self.is_write:
            return {"properties": {}, "required": []}
        asks_why = any(match.rule.require_reason for matches in self.governance.lists for match in matches)
        reason = {OPERATION_REASON: REASON_SCHEMA} if asks_why else {}
        version = {OBJECT_VERSION: _VERSION_SCHEMA} if self.takes_version else {}
        return {"properties": {OPERATION_KEY: KEY_SCHEMA, **version, **reason}, "required": [OPERATION_KEY]}

    @cached_property
    def added_validator(self) -> Validator:
        return Validator(self.added_schema)

    @cached_property
    def governance(self) -> Governance:
        return governance_of(self.facts, self.row.rules, self._policies)

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.governance, self.facts, self.input_schema)

    @property
    def rules_read_object(self) -> bool:
        """If so, there is no verdict until the object has been read."""
        return self.versioning is not None and "object" in self.rules.reads

    @cached_property
    def listing(self) -> JSON:
        schema = self.input_schema
        if asked := asked_names(self.row.ask):
            schema = schema | {"required": [name for name in schema.get("required", ()) if name not in asked]}
        if self.is_write:
            schema = schema | {
                "properties": schema.get("properties", {}) | self.added_schema["properties"],
                "required": [*schema.get("required", ()), OPERATION_KEY],
            }
        # A write is idempotent to a host, because a repeat carries the same key.
        ours = {"readOnlyHint": not self.is_write, "idempotentHint": True}
        hints = {"destructiveHint": self.is_write, **self.row.annotations, **ours}
        description = self.row.description or (self.function.description if self.function else "")
        title = {"title": self.row.title} if self.row.title else {}
        output = {"outputSchema": self.row.output_schema} if self.row.output_schema and not self.is_operation else {}
        if output and self.supplies:
            properties = {OBJECT_VERSION: {"type": "string"}} | self.row.output_schema.get("properties", {})
            output = {"outputSchema": self.row.output_schema | {"properties": properties}}
        listing = {"name": self.name, **title, "description": description, "inputSchema": schema}
        return listing | output | {"annotations": hints}

    @cached_property
    def listing_with_reader(self) -> JSON:
        """For a caller who also has the tool that reads the object."""
        if not (self.needs_callers_version and self.row.version_reader):
            return self.listing
        check, schema = self.row.version_check, self.listing["inputSchema"]
        where = f", or the value at {check['pointer']}" if check.get("pointer") and not check.get("select") else ""
        source = (
            f" Read the object with {self.row.version_reader.name}, and give that result's {OBJECT_VERSION}{where}."
        )
        described = _VERSION_SCHEMA | {"description": f"{_VERSION_SCHEMA['description']}{source}"}
        properties = schema["properties"] | {OBJECT_VERSION: described}
        required = [*schema["required"], OBJECT_VERSION]
        return self.listing | {"inputSchema": schema | {"properties": properties, "required": required}}

    def typed(self, arguments: JSON) -> JSON:
        """One spelling for each value, so that rules, people and the service all see the same."""
        typed: JSON = in_one_spelling(unquoted(arguments, self._not_text))
        if self.takes_version and type(typed.get(OBJECT_VERSION)) is int:
            typed[OBJECT_VERSION] = str(typed[OBJECT_VERSION])
        return typed

    @cached_property
    def _not_text(self) -> dict[str, set[str]]:
        return arguments_without_text(self.input_schema)

    def fixed_for(self, actor: Actor) -> JSON:
        return self._fixed.values(actor) if self.row.fixed else {}

    def with_fixed(self, arguments: JSON, actor: Actor) -> JSON:
        """Raises Refused if the caller tried to set one. Some services match names in any case, so that counts too."""
        if not self.row.fixed:
            return arguments
        for name in (name for name in arguments if name.casefold() in map(str.casefold, self.row.fixed)):
            raise Refused(f"{name}: Signalbox sets this argument itself. Nothing was done; leave it out.")
        return arguments | self.fixed_for(actor)

    @cached_property
    def _fixed(self) -> FixedArguments:
        return FixedArguments(self.row.fixed)

    def with_version(self, arguments: JSON, version: str | int | None) -> JSON:
        """Where the version travels as an argument or inside one. An HTTP request takes care of its own body."""
        if self.send_version_as in (None, IF_MATCH) or (self._version_place and self.row.http):
            return arguments
        return dict(BodyValue(steps_in(str(self.send_version_as)), version).put_in(arguments))

    def own_arguments(self, arguments: JSON) -> JSON:
        if not self.is_write:
            return arguments
        return {name: value for name, value in arguments.items() if name not in self.added_schema["properties"]}

    def masked(self, arguments: JSON) -> JSON:
        return dict(mask_credentials(mask_places(arguments, self.secret_places)))

    def secrets_in(self, arguments: JSON) -> list[str]:
        return secrets_at(arguments, self.secret_places)

    def target(self, arguments: JSON, masked: JSON | None = None) -> str:
        """`masked` is `self.masked(arguments)`, for a caller that has it already."""
        return str(mask_credentials(self._target.render(masked or self.masked(arguments)))) if self.row.target else ""

    def effect(self, arguments: JSON, masked: JSON | None = None) -> str:
        return str(mask_credentials(self._effect.render(masked or self.masked(arguments))))

    def version_arguments(self, arguments: JSON) -> JSON:
        return filled_in(self.row.version_check.get("arguments", {}), arguments)

    @cached_property
    def _target(self) -> Template:
        return Template(self.row.target)

    @cached_property
    def _effect(self) -> Template:
        return Template(self.row.effect or f"Run {self.name}")

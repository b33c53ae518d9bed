"""What common hosts would do with a tool that the protocol itself allows."""

import re
from collections.abc import Iterator

from catalog.compiled.tools import CompiledTool
from catalog.formats.schemas import subschemas

# VS Code sends a model this many at most. Claude's Cowork keeps 256 and drops the rest unannounced.
MOST_TOOLS = 128
# A list of this size alone is more than most models can read.
MOST_LISTED_BYTES = 1_000_000
_SAFE_NAME = re.compile(r"\w{1,40}", re.ASCII)
SAFE_ARGUMENT = re.compile(r"[\w.-]{1,64}", re.ASCII)
_LONGEST_DESCRIPTION = 2048
_HOSTS_PATIENCE = 50


def concerns(tool: CompiledTool) -> Iterator[str]:
    schema, description = tool.input_schema, tool.listing["description"]
    parts = list(subschemas(schema))
    if not _SAFE_NAME.fullmatch(tool.name):
        yield "Hosts add a prefix to the name, then cut or refuse it. Use up to 40 letters, digits and underscores."
    if not description.strip():
        yield "It has no description, so a model must guess what it does."
    if len(description.encode()) > _LONGEST_DESCRIPTION:
        yield "Claude Code cuts a description at 2 KB."
    if odd := [name for name in schema.get("properties", {}) if not SAFE_ARGUMENT.fullmatch(name)]:
        yield f"Claude Code drops the tool for its argument {odd[0]!r}. Use letters, digits, _ . and - only."
    if any("array" in _types(part) and not isinstance(part.get("items"), dict) for part in parts):
        yield "VS Code refuses an array without `items`."
    if not schema.keys().isdisjoint(("anyOf", "oneOf", "allOf")):
        yield "Claude Code flattens anyOf, oneOf and allOf at the top of a schema. Use a plain object there."
    if any("$ref" in part for part in parts):
        yield "Not every host follows `$ref`. Write the part out."
    if not tool.is_operation and tool.seconds > _HOSTS_PATIENCE:
        yield "Most hosts give up after a minute. Shorten the timeout, or make the tool long-running."
    if tool.row.requires_task:
        yield "Only hosts with the Tasks extension can call it."


def _types(schema: dict[str, object]) -> list[object]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind]

"""What an import worked out for a tool gives way to an admin's edit, and never stands in its way."""

import re

from catalog.compiled.versioning import steps_in
from foundation.text.jsontext import JSON

DERIVED = ("target", "effect", "output_schema")
_CLAUSE = re.compile(r"\{% if (\w+) is defined %\}.*?\{% endif %\}")
_VALUE = re.compile(r"\{\{ (\w+) \}\}")


def clause(argument: str) -> str:
    """The part of a template that shows one argument."""
    return f"{{% if {argument} is defined %}}, {argument}: {{{{ {argument} }}}}{{% endif %}}"


def fitted(imported: JSON, tool: JSON) -> JSON:
    """The imported document, without what this tool's kind and arguments do not allow."""
    is_read = tool.get("kind") == "read"
    send_as = (tool.get("version") or {}).get("send_as") or ""
    hidden = {*tool.get("fixed", ()), *(steps if len(steps := steps_in(send_as)) == 1 else ())}
    arguments = (tool.get("input_schema") or {}).get("properties", {})
    known = {name for name in arguments if name not in hidden} if isinstance(arguments, dict) else set()
    result = dict(imported)
    for key in result.keys() & {"target", "effect"}:
        text = _CLAUSE.sub(lambda found: found[0] if found[1] in known else "", result[key])
        result[key] = _VALUE.sub(lambda found: found[0] if found[1] in known else f"({found[1]})", text)
    if is_read:
        result.pop("effect", None)
    # The audit log keeps a target for good, and this one was only a guess that was made for approvers.
    if is_read and "mcp" in tool:
        result.pop("target", None)
    if not is_read or tool.get("long_running"):
        result.pop("output_schema", None)
    return result

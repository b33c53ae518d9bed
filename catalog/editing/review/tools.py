"""Edits to tools, connections, toolsets and policies that could let a write happen with fewer people."""

import json
import re
from collections.abc import Hashable, Iterator
from functools import cached_property

from catalog.editing.changes import Change
from catalog.editing.kinds import CONNECTIONS, POLICIES, TOOLS
from catalog.editing.review.setups import Setup
from catalog.formats.schemas import without_wording
from catalog.policy.comparison import Cases, cases_of, condition, looser
from catalog.policy.policies import Governance, ToolFacts, governance_of
from foundation.text.jsontext import JSON

# The keys that decide what a call sends and where, and so what a condition on its arguments means.
_OF_A_TOOL = ("connection", "mcp", "mcp_arguments", "python", "fixed", "version")
_OF_A_CONNECTION = ("type", "url", "command", "headers", "auth")
_ONLY_FOR_REPLIES = ("select", "success", "accept")
_METHOD_OVERRIDE = re.compile(r"method[-_]?override|x-http-method|(?<![a-z0-9])_method\b", re.IGNORECASE)


def _request(tool: JSON) -> str:
    http = {key: value for key, value in (tool.get("http") or {}).items() if key not in _ONLY_FOR_REPLIES}
    return json.dumps(
        [http, without_wording(tool.get("input_schema")), *(tool.get(key) for key in _OF_A_TOOL)], sort_keys=True
    )


def _cases(setup: Setup, tool: JSON, side: str = "", governance: Governance | None = None) -> Cases:
    """With a `side`, a condition on the call's own values is not taken to agree with its like on another side."""
    facts = setup.facts(tool).variable

    def name(source: str) -> Hashable:
        reads = condition(source).reads
        is_own = not reads.isdisjoint(("args", "object"))
        return source, side if is_own else "", json.dumps(facts) if "tool" in reads else ""

    return cases_of(governance or setup.governance(tool), {"tool": facts}, name)


class ToolReview:
    def __init__(self, before: Setup, after: Setup, changes: list[Change]) -> None:
        self._before, self._after = before, after
        self._changed = {(change.kind, change.key) for change in changes}
        self._altered = {(change.kind, change.key) for change in changes if change.alters_request}
        self._policies_changed = any(change.kind == POLICIES.name for change in changes)

    def findings(self) -> Iterator[tuple[str, str]]:
        """A tool's name, or nothing, and a sentence."""
        for name, tool in self._after.tools.items():
            if how := self._of_read(tool) if tool["kind"] == "read" else self._of_write(tool):
                yield name, f"{name} {how}."
            elif tool.get("returns_secrets") and (
                not self._before.tools.get(name, {}).get("returns_secrets") or self._sends_differently(tool)
            ):
                yield name, f"{name} would give hosts credentials unmasked."
        yield from (("", sentence) for sentence in dict.fromkeys(self._of_later_tools()))

    def _sends_differently(self, tool: JSON) -> bool:
        old = self._before.tools.get(tool["name"])
        if old is None or old["kind"] != tool["kind"]:
            return True
        if (TOOLS.name, tool["name"]) in self._changed and _request(old) != _request(tool):
            return True
        if not self._altered.isdisjoint([(TOOLS.name, tool["name"]), (CONNECTIONS.name, tool.get("connection"))]):
            return True
        was, now = self._before.connection_of(old), self._after.connection_of(tool)
        return was is not now and any(was.get(key) != now.get(key) for key in _OF_A_CONNECTION)

    def _reads_another_object(self, tool: JSON) -> bool:
        reader = self._after.tools.get((tool.get("version") or {}).get("tool") or "")
        masks = [setup.connection_of(reader or {}).get("sensitive") for setup in (self._before, self._after)]
        if masks[0] != masks[1]:
            return self._reads(tool, "object")
        if reader is None or not ((TOOLS.name, reader["name"]) in self._changed or self._sends_differently(reader)):
            return False
        old = self._before.tools.get(reader["name"], {})
        if not self._sends_differently(reader) and all(old.get(k) == reader.get(k) for k in ("http", "sensitive")):
            return False
        return self._reads(tool, "object")

    def _reads(self, tool: JSON, variable: str) -> bool:
        matches = (match for matches in self._after.governance(tool).lists for match in matches)
        return any(match.rule.when and variable in condition(match.rule.when).reads for match in matches)

    def _of_read(self, tool: JSON) -> str:
        if not self._sends_differently(tool):
            return ""
        if self._before.tools.get(tool["name"], tool)["kind"] != "read":
            return "is a write, and would be declared a read"
        if twins := self._writes_by_destination.get(self._after.destination(tool)):
            return f"is declared a read, but makes the same request as the write {twins[0]['name']}"
        if tool.get("python"):
            # Its code declares it a read.
            return ""
        if (method := self._after.facts(tool).method) != "GET":
            return f"is declared a read, but {f'sends {method}' if method else 'calls an MCP tool'}"
        sent = [_request(tool), self._after.connection_of(tool).get("headers")]
        return "is declared a read, but can override its method" if _METHOD_OVERRIDE.search(json.dumps(sent)) else ""

    def _of_write(self, tool: JSON) -> str:
        before, after, old = self._before, self._after, self._before.tools.get(tool["name"])
        masks_anew = old and old.get("sensitive") != tool.get("sensitive") and self._reads(tool, "object")
        if old and not (self._sends_differently(tool) or self._reads_another_object(tool) or masks_anew):
            is_as_it_was = old.get("rules") == tool.get("rules") and before.facts(old) == after.facts(tool)
            return (
                "" if is_as_it_was and not self._policies_changed else looser(_cases(after, tool), _cases(before, old))
            )
        return self._of_new_request(tool, old)

    def _of_new_request(self, tool: JSON, old: JSON | None) -> str:
        """It could be made to send anything, so it must be as strict as any new write, and as each that it is like."""
        cases, connection = _cases(self._after, tool), tool.get("connection") or ""
        floors = [
            _cases(self._after, tool, governance=self._before.for_later_write(connection)),
            cases_of(governance_of(ToolFacts(), [], []), {}),
        ]
        if how := next(filter(None, (looser(cases, floor) for floor in floors)), ""):
            return f"{'sends a changed request' if old else 'is new'}, and {how}"
        twins = self._writes_by_destination.get(self._after.destination(tool), [])
        for twin in [*([old] if old and old["kind"] == "write" else []), *twins]:
            # A tool that comes back just as it was deleted gives its arguments the same meaning.
            is_restored = old is None and "retired" in twin and _request(twin) == _request(tool)
            if how := looser(
                _cases(self._after, tool, "old" if is_restored else "new"), _cases(self._before, twin, "old")
            ):
                is_own = old and twin["name"] == tool["name"]
                return (
                    f"{'sends a changed request' if is_own else 'makes the same request as ' + twin['name']}, and {how}"
                )
        return ""

    @cached_property
    def _writes_by_destination(self) -> dict[tuple[str, ...], list[JSON]]:
        found: dict[tuple[str, ...], list[JSON]] = {}
        for tool in self._before.writes_ever:
            found.setdefault(self._before.destination(tool), []).append(tool)
        return found

    def _of_later_tools(self) -> Iterator[str]:
        """Owners and policies also cover the writes that are added later."""
        before, after = self._before, self._after
        if not (self._policies_changed or any(kind == CONNECTIONS.name for kind, _ in self._changed)):
            return
        toolsets = sorted(before.matched_toolsets | after.matched_toolsets)
        # The empty name stands for a Python tool, and for a connection that is added later.
        for connection in ("", *(name for name in after.connections if name in before.connections)):
            for toolset in ("", *toolsets):
                was, now = (cases_of(setup.for_later_write(connection, toolset), {}) for setup in (before, after))
                if how := looser(now, was):
                    where = f" to {connection}" * bool(connection) + f" in the toolset {toolset}" * bool(toolset)
                    yield f"A write that is added later{where} {how}."
                    break

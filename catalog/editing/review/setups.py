"""The documents that decide how a tenant's writes are governed, before or after an edit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from django.db.models import Exists, OuterRef, QuerySet

from catalog.editing.changes import Change
from catalog.editing.kinds import CONNECTIONS, POLICIES, TOOLS, TOOLSETS
from catalog.models import Tool, Toolset, Version
from catalog.policy.policies import Governance, SharedPolicy, ToolFacts, governance_of
from foundation.text.jsontext import JSON

KINDS = {kind.name for kind in (TOOLS, CONNECTIONS, TOOLSETS, POLICIES)}


@dataclass
class Setup:
    # By kind and key. A tool that the edit did not touch has only the keys that `stored` reads.
    documents: dict[str, dict[str, JSON]]
    # The first version that the edit gave to each item. From that one on, versions are not yet history.
    first_versions: dict[tuple[str, str], int] = field(default_factory=dict)

    @classmethod
    def stored(cls) -> "Setup":
        rows = Tool.objects.values(
            "name", "kind", "http", "mcp", "python", "rules", "connection__name", "version_reader__name"
        )
        tools = {
            row["name"]: {
                **row,
                "connection": row["connection__name"],
                "version": {"tool": row["version_reader__name"]},
            }
            for row in rows
        }
        toolsets: dict[str, JSON] = {name: {"tools": []} for name in Toolset.objects.values_list("name", flat=True)}
        for tool, names in Toolset.holders().items():
            for name in names:
                toolsets[name]["tools"].append(tool)
        connections = {row.name: CONNECTIONS.for_log(CONNECTIONS.document(row)) for row in CONNECTIONS.rows()}
        policies = {row.name: POLICIES.document(row) for row in POLICIES.rows()}
        return cls({TOOLS.name: tools, TOOLSETS.name: toolsets, CONNECTIONS.name: connections, POLICIES.name: policies})

    def with_states(self, changes: list[Change], state: str) -> "Setup":
        """With each changed item as it was `before` or is `after`."""
        documents = {kind: dict(items) for kind, items in self.documents.items()}
        for change in (change for change in changes if change.kind in KINDS):
            documents[change.kind].pop(change.key, None)
            documents[change.kind] |= {change.key: document} if (document := getattr(change, state)) else {}
        return Setup(documents, {(change.kind, change.key): change.version for change in changes})

    @property
    def tools(self) -> dict[str, JSON]:
        return self.documents[TOOLS.name]

    @property
    def connections(self) -> dict[str, JSON]:
        return self.documents[CONNECTIONS.name]

    @cached_property
    def policies(self) -> list[SharedPolicy]:
        documents = sorted(self.documents[POLICIES.name].items())
        return [SharedPolicy.of(name, policy.get("match", {}), policy["rules"]) for name, policy in documents]

    @cached_property
    def _holders(self) -> dict[str, set[str]]:
        holders: dict[str, set[str]] = {}
        for name, toolset in self.documents[TOOLSETS.name].items():
            for tool in toolset.get("tools", ()):
                holders.setdefault(tool, set()).add(name)
        return holders

    def connection_of(self, tool: JSON) -> JSON:
        return self.connections.get(tool.get("connection") or "", {})

    def facts(self, tool: JSON) -> ToolFacts:
        method, owner = (tool.get("http") or {}).get("method", ""), self.connection_of(tool).get("owner", "")
        toolsets = frozenset(tool.get("retired", self._holders.get(tool["name"], ())))
        return ToolFacts(tool["name"], tool["kind"], tool.get("connection") or "", method, owner, toolsets)

    def governance(self, tool: JSON) -> Governance:
        return governance_of(self.facts(tool), tool.get("rules", []), self.policies)

    @cached_property
    def matched_toolsets(self) -> set[str]:
        return {name for policy in self.policies for name in policy.selector.toolsets or ()}

    def for_later_write(self, connection: str, toolset: str = "") -> Governance:
        """For a write with no rules of its own. No connection stands for Python, or for one that is added later."""
        facts = self.facts({"name": "", "kind": "write", "connection": connection})
        return governance_of(facts._replace(toolsets=frozenset(filter(None, [toolset]))), [], self.policies)

    @cached_property
    def writes_ever(self) -> list[JSON]:
        """Also those that were since deleted or pointed elsewhere, or deleting one would clear the way for a copy.

        Each of those has under `retired` the toolsets that policies match and that have held it.
        """
        held: dict[str, set[str]] = {}
        for toolset in self._history(Version.objects.filter(kind=TOOLSETS.name, key__in=self.matched_toolsets)):
            for name in toolset.get("tools", ()):
                held.setdefault(name, set()).add(toolset["name"])
        is_current = Exists(Tool.objects.filter(name=OuterRef("key"), version=OuterRef("number")))
        earlier = self._history(Version.objects.filter(~is_current, kind=TOOLS.name))
        retired = (tool | {"retired": held.get(tool["name"], ())} for tool in earlier)
        latest = {(self.destination(tool), tool["name"]): tool for tool in chain(retired, self.tools.values())}
        return [tool for tool in latest.values() if tool["kind"] == "write"]

    def _history(self, versions: QuerySet[Version]) -> Iterator[JSON]:
        for version in versions.filter(document__isnull=False).order_by("number").iterator():
            if version.number < self.first_versions.get((version.kind, version.key), version.number + 1):
                yield version.document

    def destination(self, tool: JSON) -> tuple[str, ...]:
        """Where its calls go. Two tools with the same destination may be two ways to the same effect."""
        connection, http = self.connection_of(tool), tool.get("http")
        address = connection.get("url") or tool.get("connection") or ""
        if not http:
            return address.rstrip("/"), tool.get("mcp") or tool.get("python") or ""
        path = re.sub(r"\{[^}]*\}", "{}", http["path"].partition("?")[0])
        return http["method"], f"{address}{path}".rstrip("/").casefold()

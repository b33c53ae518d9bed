"""A tenant's catalog, compiled once for each catalog revision, and who may use what in it."""

import logging
import re
import threading
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from django.db.models import Q

from audit.keys import sealer
from catalog.compiled.prompts import CompiledPrompt
from catalog.compiled.skills import CompiledSkill, can_be_skill
from catalog.compiled.tools import CompiledTool
from catalog.formats.uris import fits, may_fit
from catalog.models import Pin, Policy, Prompt, Runbook, Tool, Toolset
from connectors.models import Connection
from foundation.concurrency.threads import in_database
from foundation.text.jsontext import JSON
from tenants.actors import Actor
from tenants.models import ALL_WRITES, Role, Tenant

logger = logging.getLogger(__name__)

_MAX_TENANTS = 2000
# In place of a toolset: every item, drafts too, for an admin who tries one in the console. No URL can spell it.
# Waiting operations store this value, so it must not change.
ADMIN_PREVIEW = "(workbench)"


@dataclass(frozen=True, eq=False)
class Exposure:
    """What one caller may use, in name order. Listing and calling both read this and nothing else."""

    tools: dict[str, CompiledTool]
    runbooks: dict[str, Runbook]
    prompts: dict[str, CompiledPrompt]
    # Tools that are found by searching, and are left out of the list. They can be called all the same.
    unlisted: frozenset[str]
    # The runbooks that are also served as skills, by the skill's URI.
    skills: dict[str, CompiledSkill]

    def has_reader_of(self, tool: CompiledTool) -> bool:
        return tool.row.version_reader is not None and tool.row.version_reader.name in self.tools

    def listing(self, tool: CompiledTool) -> JSON:
        return tool.listing_with_reader if self.has_reader_of(tool) else tool.listing

    def runbook_at(self, uri: str) -> Runbook | None:
        exact = self.runbooks.get(uri)
        if exact and not exact.is_template:
            return exact
        if skill := self.skills.get(uri):
            return skill.row
        if not may_fit(uri):
            return None
        if len(alike := self._runbooks_by_spelling.get(_folded(uri), [])) == 1:
            return alike[0]
        return next((row for row in self.runbooks.values() if row.is_template and fits(row.uri, uri)), None)

    @cached_property
    def _runbooks_by_spelling(self) -> dict[str, list[Runbook]]:
        """An MCP server's URIs are left out, because there another spelling may be another resource."""
        found: dict[str, list[Runbook]] = {}
        for row in self.runbooks.values():
            if not (row.is_template or row.connection_id):
                found.setdefault(_folded(row.uri), []).append(row)
        return found

    @property
    def reads(self) -> list[str]:
        return [name for name, tool in self.tools.items() if not tool.is_write]

    @property
    def writes(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool.is_write]


def _folded(uri: str) -> str:
    """An alert spells a name as `KubePodCrashLooping`, while an imported file's URI has lower case and no spaces."""
    return re.sub(r"\s+", "-", unquote(uri)).casefold()


class Catalog:
    def __init__(self, tenant: Tenant, only: Collection[str] | None = None) -> None:
        """With `only`, it has just these tools and the reads of their versions, which is enough to apply rules."""
        self.tenant = tenant
        self.toolsets: dict[str, JSON] = {
            row.name: row.contents() | {"search": row.search} for row in Toolset.with_contents()
        }
        self.tools: dict[str, CompiledTool] = {}
        connections: dict[int | None, Connection] = {row.pk: row for row in Connection.objects.select_related("tenant")}

        def linked(rows: Iterable[Any]) -> Iterator[Any]:
            """Calls run on an event loop, where following a foreign key must not need the database."""
            for row in rows:
                row.tenant, row.connection = tenant, connections.get(row.connection_id)
                yield row

        self.runbooks = {row.uri: row for row in linked(Runbook.objects.all())}
        self._skills = {uri: CompiledSkill(row) for uri, row in self.runbooks.items() if can_be_skill(row)}
        self.prompts = {row.name: CompiledPrompt(row) for row in linked(Prompt.objects.all())}
        policies, holders = Policy.compiled(), Toolset.holders()
        rows = Tool.objects.select_related("runbook", "version_reader", "preview_reader")
        if only is not None:
            rows = rows.filter(Q(name__in=only) | Q(pk__in=rows.filter(name__in=only).values("version_reader")))
        for row in linked(rows):
            try:
                self.tools[row.name] = CompiledTool(row, policies, holders.get(row.name, ()))
            except ValueError as error:
                logger.warning("The tool %s of %s is left out: %s", row.name, tenant.slug, error)
        for tool in self.tools.values():
            if tool.versioning and (reader := self.version_reader(tool)):
                reader.supplies.add(tool.versioning)
        self._held = set(Pin.objects.filter(held_at__isnull=False).values_list("connection", "source"))
        # Versions are digested on an event loop, where fetching the key must not need the database.
        sealer()
        self._exposures: dict[tuple[str, ...], Exposure] = {}
        self._by_groups: dict[tuple[frozenset[str], str], Exposure] = {}

    def toolsets_for(self, actor: Actor) -> list[str]:
        return [
            name for name, toolset in self.toolsets.items() if not actor.groups.isdisjoint(toolset.get("groups", ()))
        ]

    def exposure(self, actor: Actor, toolset: str = "") -> Exposure:
        """The one authorization function: all that the actor's toolsets hold, or just the named one of them."""
        if toolset == ADMIN_PREVIEW and actor.has_role(Role.ADMIN):
            return Exposure(self.tools, self.runbooks, self.prompts, frozenset(), self._skills_among(self.runbooks))
        key = actor.groups, toolset
        return self._by_groups.get(key) or self._by_groups.setdefault(key, self._exposure(actor, toolset))

    def _exposure(self, actor: Actor, toolset: str) -> Exposure:
        names = tuple(name for name in self.toolsets_for(actor) if toolset in ("", name))
        if names not in self._exposures:

            def keys(section: str, among: Iterable[str] = names) -> list[str]:
                return sorted({key for name in among for key in self.toolsets[name].get(section, ())})

            listed = keys("tools", [name for name in names if not self.toolsets[name].get("search")])
            self._exposures[names] = Exposure(
                {key: self.tools[key] for key in keys("tools") if key in self.tools},
                {key: self.runbooks[key] for key in keys("runbooks")},
                {key: self.prompts[key] for key in keys("prompts")},
                frozenset(keys("tools")).difference(listed),
                self._skills_among(keys("runbooks")),
            )
        return self._exposures[names]

    def _skills_among(self, uris: Iterable[str]) -> dict[str, CompiledSkill]:
        """A runbook whose own URI is that of a skill keeps it."""
        exposed = set(uris)
        skills = sorted((self._skills[uri] for uri in exposed & self._skills.keys()), key=lambda s: (s.uri, s.row.uri))
        return {skill.uri: skill for skill in skills if skill.uri not in exposed}

    def why_stopped(self, tool: CompiledTool, *, since: int | None = None) -> str:
        """Empty unless the tool or its version's reader is held, or is stopped now or was `since` that revision."""
        if self._held and (held := why_held(tool, self._held)):
            return held
        names = (row.name for row in (tool.row, tool.row.version_reader) if row)
        stop = self.tenant.stop_on(names, is_write=tool.is_write, since=since)
        return f"An admin has stopped {'all writes' if stop == ALL_WRITES else stop}." if stop else ""

    def version_reader(self, tool: CompiledTool) -> CompiledTool | None:
        reader = self.tools.get(tool.row.version_reader.name) if tool.row.version_reader else None
        return None if reader is None or reader.is_write else reader

    def preview_reader(self, tool: CompiledTool) -> CompiledTool | None:
        reader = self.tools.get(tool.row.preview_reader.name) if tool.row.preview_reader else None
        return None if reader is None or reader.is_write else reader

    def definition(self, tool: CompiledTool) -> JSON:
        """The version of each item that decides what a call of this tool does."""
        parts = [part.row for part in (tool, self.version_reader(tool)) if part]
        tools = {f"tool {row.name}": row.unchanged_since or row.version for row in parts}
        return tools | {f"connection {row.connection.name}": row.connection.version for row in parts if row.connection}


def why_held(tool: CompiledTool, held: Container[tuple[int | None, str]]) -> str:
    """`held` has the connection and the name there of each tool that its server has changed."""
    for row in (tool.row, tool.row.version_reader):
        if row and (row.connection_id, row.mcp) in held:
            return f"Its server has changed {row.name}, which is held until an admin accepts the change."
    return ""


_catalogs: dict[str, Catalog] = {}
_loading: dict[str, threading.Lock] = {}


def catalog_for(actor: Actor) -> Catalog:
    """The catalog of the actor's tenant, no older than the actor's rights. That tenant must be in scope."""
    if catalog := _cached(actor):
        return catalog
    # After an edit all of a tenant's requests come here at once. One compiles, and the rest use that.
    with _loading.setdefault(actor.tenant, threading.Lock()):
        return _cached(actor) or _load(actor.tenant)


async def catalog_for_async(actor: Actor) -> Catalog:
    return _cached(actor) or await in_database(catalog_for, actor)


def _cached(actor: Actor) -> Catalog | None:
    catalog = _catalogs.get(actor.tenant)
    return catalog if catalog and catalog.tenant.catalog_revision == actor.catalog_revision else None


def _load(slug: str) -> Catalog:
    while True:
        tenant = Tenant.objects.get(slug=slug)
        catalog = Catalog(tenant)
        # The queries above are separate reads. They are of one revision only if no edit committed among them.
        if Tenant.objects.filter(slug=slug, catalog_revision=tenant.catalog_revision).exists():
            break
    if len(_catalogs) >= _MAX_TENANTS:
        _catalogs.pop(next(iter(list(_catalogs))), None)
    _catalogs[slug] = catalog
    return catalog

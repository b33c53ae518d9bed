"""Why a member has an item, or has not."""

from collections.abc import Iterator
from dataclasses import dataclass

from catalog.compiled.snapshots import Catalog, Exposure
from catalog.models import Prompt, Runbook, Tool
from tenants.actors import Actor


@dataclass(frozen=True)
class Finding:
    kind: str
    key: str
    # From the authorization function itself. Only the words are worked out here.
    available: bool
    why: str


def explain(catalog: Catalog, actor: Actor, toolset: str = "") -> Iterator[Finding]:
    exposure = catalog.exposure(actor, toolset)
    for kind, model, key_field in (("tool", Tool, "name"), ("runbook", Runbook, "uri"), ("prompt", Prompt, "name")):
        section = f"{kind}s"
        holders: dict[str, list[str]] = {}
        for name, document in catalog.toolsets.items():
            for key in document.get(section, ()):
                holders.setdefault(key, []).append(name)
        for key in model._default_manager.values_list(key_field, flat=True):
            available = key in getattr(exposure, section)
            why = _through_toolsets(catalog, actor, toolset, holders.get(key, []))
            yield Finding(kind, key, available, _for_tool(catalog, exposure, key, why) if model is Tool else why)


def _through_toolsets(catalog: Catalog, actor: Actor, endpoint: str, holders: list[str]) -> str:
    def groups(names: list[str]) -> list[str]:
        return sorted({group for name in names for group in catalog.toolsets[name].get("groups", ())})

    if not holders:
        return "It is a draft: no toolset holds it."
    theirs = [name for name in holders if actor.groups.intersection(groups([name]))]
    if here := [name for name in theirs if endpoint in ("", name)]:
        return f"In {', '.join(here)}, through the group {', '.join(g for g in groups(here) if g in actor.groups)}."
    if theirs:
        return f"They have it in {', '.join(theirs)}, but this endpoint serves only {endpoint}."
    if wanted := groups(holders):
        return f"In {', '.join(holders)}, which needs the group {' or '.join(wanted)}."
    return f"In {', '.join(holders)}, which is exposed to no group."


def _for_tool(catalog: Catalog, exposure: Exposure, name: str, why: str) -> str:
    if name not in catalog.tools:
        return "Its Python function is not installed, or is no longer granted to this tenant."
    searched = "It is found by search, and is not in the list." if name in exposure.unlisted else ""
    return " ".join(filter(None, (why, searched, catalog.why_stopped(catalog.tools[name]))))

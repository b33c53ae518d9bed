"""Changing who gets what: publishing, withdrawing, and the switches that stop calls at once."""

from collections.abc import Collection, Mapping
from typing import Any

from catalog.compiled.compatibility import MOST_LISTED_BYTES, MOST_TOOLS
from catalog.editing.changes import Change
from catalog.editing.editor import Editor, editing
from catalog.editing.kinds import TENANT, TOOLSETS
from catalog.editing.kinds.base import Author, Kind
from catalog.models import Tool, Toolset
from foundation.problems import Refused
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON, canonical
from tenants.models import EVERYONE, Tenant

_LISTED_KEYS = ("description", "input_schema", "output_schema")
# operation_status, read_result, submit_plan, and the two for runbooks.
_MOST_BUILT_IN = 5


def publish(editor: Editor, kind: Kind[Any, Any], keys: Collection[str], *, toolset: str) -> set[str]:
    """Returns those that it did not hold before."""
    row = TOOLSETS.find(toolset)
    if row is None:
        raise Refused("Choose the toolset to publish to.")
    document = TOOLSETS.document(row)
    editor.put(TOOLSETS, document | {kind.section: sorted({*document.get(kind.section, ()), *keys})})
    return set(keys).difference(document.get(kind.section, ()))


def let_hosts_search(toolset: str, *, by: Author) -> None:
    with editing(by) as editor:
        row = TOOLSETS.find(toolset)
        editor.put(TOOLSETS, (TOOLSETS.document(row) if row else {"name": toolset}) | {"search": True})


def overload(toolset: str, adding: Collection[JSON] = ()) -> str:
    """Why hosts cannot take the list that this toolset is part of, once it also has these tools. Empty if they can."""
    listed = {row.name: row.contents() for row in Toolset.with_contents() if not row.search}
    if toolset not in listed and TOOLSETS.find(toolset):
        return ""
    own = listed.get(toolset, {"groups": [], "tools": []})

    def listed_for(group: str) -> set[str]:
        others = (other for other in listed.values() if group and not {group, EVERYONE}.isdisjoint(other["groups"]))
        return {*own["tools"], *(tool["name"] for tool in adding), *(name for o in others for name in o["tools"])}

    groups = {g for other in listed.values() for g in other["groups"]} if EVERYONE in own["groups"] else own["groups"]
    names = max(map(listed_for, groups or [""]), key=len)
    documents = {row["name"]: row for row in Tool.objects.values("name", *_LISTED_KEYS) if row["name"] in names}
    documents |= {tool["name"]: tool for tool in adding}
    size = sum(len(canonical([tool.get(key) for key in _LISTED_KEYS])) for tool in documents.values())
    count = len(names) + _MOST_BUILT_IN
    faults = [f"some hosts take only {MOST_TOOLS}"] * (count > MOST_TOOLS)
    faults += ["that is more than most models can read"] * (size > MOST_LISTED_BYTES)
    amount = f"{count:,} tools" + f" in {size / 1e6:.1f} MB" * (size > MOST_LISTED_BYTES)
    return (
        f"With the toolset {toolset}, a host gets a list of up to {amount}, but {', and '.join(faults)}."
        if faults
        else ""
    )


def withdraw(kind: Kind[Any, Any], keys: Collection[str], *, toolset: str = "", by: Author) -> set[str]:
    """From one toolset, or from all. Returns those that were in one."""
    withdrawn: set[str] = set()
    with editing(by) as editor:
        for document in map(TOOLSETS.document, TOOLSETS.rows().filter(**{"name": toolset} if toolset else {})):
            held = set(document.get(kind.section, ()))
            if not held.isdisjoint(keys):
                editor.put(TOOLSETS, document | {kind.section: sorted(held.difference(keys))})
                withdrawn |= held.intersection(keys)
    return withdrawn


def expose(groups: Mapping[str, list[str]], *, opened_versions: Mapping[str, int], by: Author) -> list[Change]:
    """Give each of these toolsets exactly these groups. Raises Outdated if someone has edited one of them since."""
    with editing(by) as editor:
        for name, wanted in groups.items():
            row = TOOLSETS.find(name)
            document = TOOLSETS.document(row) if row else {"name": name}
            editor.put(TOOLSETS, document | {"groups": wanted}, expected_version=opened_versions[name])
    return editor.changes


def stop_tools(names: Collection[str], stopped: bool, *, by: Author) -> set[str]:
    """Returns those that were not so before."""
    with editing(by) as editor:
        now = set(Tenant.objects.get(slug=current_tenant()).stopped_tools)
        wanted = now.union(names) if stopped else now.difference(names)
        editor.put(TENANT, {"slug": current_tenant(), "stopped_tools": sorted(wanted)})
    return now ^ wanted


def stop_writes(stopped: bool, *, by: Author) -> bool:
    """False if it was so before."""
    with editing(by) as editor:
        editor.put(TENANT, {"slug": current_tenant(), "writes_stopped": stopped})
    return bool(editor.changes)


def admit_clients(client_ids: set[str], admitted: bool, *, by: Author) -> Tenant:
    """Allow or block these clients. An entry for a whole host or class of clients may still block them."""
    with editing(by) as editor:
        tenant = Tenant.objects.get(slug=current_tenant())
        allowed, blocked = set(tenant.allowed_clients), set(tenant.blocked_clients)
        if admitted:
            # An empty list of allowed clients lets in all, so it must stay empty.
            allowed, blocked = allowed and allowed | client_ids, blocked - client_ids
        else:
            blocked |= client_ids
        lists = {"allowed_clients": sorted(allowed), "blocked_clients": sorted(blocked)}
        edited: Tenant = editor.put(TENANT, {"slug": tenant.slug, **lists})
    return edited

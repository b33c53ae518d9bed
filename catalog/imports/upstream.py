"""An MCP server's listings as offers. They come as the server sent them, so any item may be malformed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from catalog.imports import names, summaries, upstream_schemas
from catalog.imports.offers import Offer, prose, without_blanks
from foundation.problems import Invalid, Refused
from foundation.text.jsontext import JSON

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def offers_in(listed: JSON) -> list[Offer]:
    offers: list[Offer] = []
    for listing, kind, key, convert in (
        ("tools", "tool", "name", _tool),
        ("resources", "runbook", "uri", partial(_runbook, "uri")),
        ("resourceTemplates", "runbook", "uriTemplate", partial(_runbook, "uriTemplate")),
        ("prompts", "prompt", "name", _prompt),
    ):
        items, problem = listed.get(listing) or [], (listed.get("problems") or {}).get(listing)
        if not isinstance(items, list):
            items, problem = [], problem or "it is not a list"
        found = list(_each(items, listing, kind, key, convert))
        offers += found if kind == "runbook" else names.fit_all(found)
        if problem:
            reason = f"this listing failed: {prose(str(problem), 500).rstrip('.')}"
            offers.append(Offer(kind, f"(all {listing})", skipped=reason, failed_listing=listing))
    return offers


def to_compare(listed: JSON) -> list[Offer]:
    """The tools, with only what is pinned. Raises Refused if they could not be listed."""
    tools, problem = listed.get("tools") or [], (listed.get("problems") or {}).get("tools")
    if problem or not isinstance(tools, list):
        raise Refused(prose(str(problem or "The listing is not a list."), 500))
    named = (item for item in tools if isinstance(item, dict) and isinstance(item.get("name"), str))
    return [Offer("tool", item["name"], listed=_as_listed(item)) for item in named]


def _each(items: list[Any], listing: str, kind: str, key: str, convert: Callable[[JSON], Offer]) -> Iterator[Offer]:
    sources = [item.get(key) if isinstance(item, dict) else None for item in items]
    counts = Counter(source for source in sources if isinstance(source, str))
    for number, (item, source) in enumerate(zip(items, sources, strict=True), 1):
        if not (isinstance(source, str) and source):
            title = (
                prose(item.get("title") or item.get("name") or item.get("description"), 60)
                if isinstance(item, dict)
                else ""
            )
            label = f"number {number} of the {listing}" + f" ({title})" * bool(title)
            yield Offer(kind, label, skipped=f"it has no {key}" if isinstance(item, dict) else "it is not a mapping")
            continue
        try:
            offer = convert(item)
        except _MALFORMED:
            offer = Offer(kind, source, skipped="the server's description of it is malformed")
        notes = [
            *["Its icons are dropped."] * bool(item.get("icons")),
            *["Its _meta is dropped."] * bool(item.get("_meta") and kind == "tool"),
            *["Its description is cut."] * (len(str(item.get("description"))) > 10_000),
            *[f"The server lists it {counts[source]} times, and the last counts."] * (counts[source] > 1),
        ]
        yield replace(offer, notes=(*offer.notes, *notes))


def _words(item: JSON, title: Any = None) -> JSON:
    return {"title": prose(item.get("title") or title, 200), "description": prose(item.get("description"), 10_000)}


def _annotations(item: JSON) -> JSON:
    return dict(item["annotations"]) if isinstance(item.get("annotations"), dict) else {}


def _as_listed(item: JSON) -> JSON:
    schema, given = item.get("inputSchema"), _annotations(item)
    hints = {hint: given[hint] for hint in _HINTS if isinstance(given.get(hint), bool)}
    schema = {key: value for key, value in schema.items() if value is not None} if isinstance(schema, dict) else schema
    return without_blanks({"input_schema": schema, "annotations": hints})


def _tool(item: JSON) -> Offer:
    name, given, listed = item["name"], _annotations(item), _as_listed(item)
    if isinstance(item.get("execution"), dict) and item["execution"].get("taskSupport") == "required":
        return Offer("tool", name, skipped="it can only be called as a task", listed=listed)
    words = _words(item, given.get("title"))
    try:
        converted, notes = conversion(name, words["title"], listed, {})
    except Invalid as error:
        return Offer("tool", name, skipped=f"its inputSchema cannot be used: {error.problems[0]}", listed=listed)
    notes += [
        f"Its {h} is dropped, as it is not true or false." for h in _HINTS if given.get(h) not in (None, True, False)
    ]
    document = {"name": name, **words, "mcp": name, **converted, "output_schema": _output_schema(item, notes)}
    return Offer("tool", name, without_blanks(document), notes=tuple(notes), listed=listed)


def conversion(name: str, title: str, listed: JSON, known: Mapping[str, str]) -> tuple[JSON, list[str]]:
    """The keys of a tool that follow from the server's schema and hints, and the notes on them. Raises Invalid."""
    try:
        converted = upstream_schemas.input_schema(listed.get("input_schema"), known)
        summary = summaries.of_call(name, title, converted.schema) | summaries.masking(converted.schema)
    except _MALFORMED:
        raise Invalid.at(message="it is not valid JSON Schema") from None
    keys = listed | {"input_schema": converted.schema, "mcp_arguments": converted.names} | summary
    return without_blanks(keys), converted.notes


def names_in(tool: JSON) -> dict[str, str]:
    """A stored tool's name for each of the server's arguments."""
    ours = (*tool.get("input_schema", {}).get("properties", ()), *tool.get("fixed", ()))
    return {name: name for name in ours if name not in tool.get("mcp_arguments", ())} | {
        theirs: name for name, theirs in tool.get("mcp_arguments", {}).items()
    }


def _output_schema(item: JSON, notes: list[str]) -> JSON | None:
    if not item.get("outputSchema"):
        return None
    if _annotations(item).get("readOnlyHint") is not True:
        notes.append("Its outputSchema is dropped, since a write answers with its operation's status.")
        return None
    try:
        converted = upstream_schemas.output_schema(item["outputSchema"])
        if converted.schema.get("type") != "object":
            raise Invalid.at(message="it is not of type object")
    except (Invalid, *_MALFORMED) as error:
        reason = error.problems[0] if isinstance(error, Invalid) else "it is not valid JSON Schema"
        notes.append(f"Its outputSchema is dropped: {reason}.")
        return None
    notes += [f"In its outputSchema: {note}" for note in converted.notes]
    return converted.schema


def _runbook(key: str, item: JSON) -> Offer:
    words = _words(item, item.get("name") or item[key])
    document = {"uri": item[key], **words, "mime_type": prose(item.get("mimeType"), 200)}
    return Offer("runbook", item[key], without_blanks(document))


def _prompt(item: JSON) -> Offer:
    arguments = [
        without_blanks(
            {
                "name": a["name"],
                "description": prose(a.get("description"), 10_000),
                "required": a.get("required") or None,
            }
        )
        for a in item.get("arguments") or ()
    ]
    document = {"name": item["name"], **_words(item), "mcp": item["name"], "arguments": arguments}
    return Offer("prompt", item["name"], without_blanks(document))

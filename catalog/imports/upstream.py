"""An MCP server's listings as offers."""

from typing import Any

from catalog.imports.offers import Offer, prose, short_name, without_blanks
from foundation.text.jsontext import JSON

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def offers_in(listed: JSON) -> list[Offer]:
    return [
        *map(_tool, listed["tools"]),
        *(_runbook(item, item["uri"]) for item in listed["resources"]),
        *(_runbook(item, item["uriTemplate"]) for item in listed["resourceTemplates"]),
        *map(_prompt, listed["prompts"]),
    ]


def _words(item: JSON, title: Any = None) -> JSON:
    return {"title": prose(item.get("title") or title, 200), "description": prose(item.get("description"), 10_000)}


def _tool(item: JSON) -> Offer:
    needs_task = item.get("execution", {}).get("taskSupport") == "required"
    hints = item.get("annotations", {})
    document = {
        "name": short_name(item["name"]),
        **_words(item, hints.get("title")),
        "mcp": item["name"],
        "input_schema": item["inputSchema"],
        "annotations": {name: hints[name] for name in _HINTS if name in hints},
    }
    return Offer("tool", item["name"], without_blanks(document), skipped="it can only be called as a task" * needs_task)


def _runbook(item: JSON, uri: str) -> Offer:
    document = {"uri": uri, **_words(item, item["name"]), "mime_type": prose(item.get("mimeType"), 200)}
    return Offer("runbook", uri, without_blanks(document))


def _prompt(item: JSON) -> Offer:
    arguments = [
        without_blanks(
            {
                "name": a["name"],
                "description": prose(a.get("description"), 10_000),
                "required": a.get("required") or None,
            }
        )
        for a in item.get("arguments", ())
    ]
    document = {"name": short_name(item["name"]), **_words(item), "mcp": item["name"], "arguments": arguments}
    return Offer("prompt", item["name"], without_blanks(document))

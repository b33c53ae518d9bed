"""How each member connects a host."""

import json

from django.http import HttpResponse

from access.endpoints import Endpoint
from catalog.compiled.snapshots import catalog_for
from connectors.auth import grants
from connectors.models import Connection
from console.pages.base import page_for, show
from console.tenancy import ConsoleRequest
from foundation.net.origin import is_loopback


@page_for()
def page(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    catalog = catalog_for(actor)
    toolsets = catalog.toolsets_for(actor)
    toolset = request.GET["toolset"] if request.GET.get("toolset") in toolsets else ""
    url = Endpoint(actor.tenant, toolset).url
    return show(
        request,
        "hosts",
        title="Connect a host",
        url=url,
        is_local=is_loopback(url),
        toolset=toolset,
        toolsets=toolsets,
        exposure=catalog.exposure(actor, toolset),
        hosts=_instructions(toolset or actor.tenant, url),
        accounts=[(c, grants.is_connected(c, actor.member_id)) for c in Connection.objects.all() if c.is_per_user],
    )


def _instructions(name: str, url: str) -> list[tuple[str, str, str]]:
    """Each host, what to do there, and the text to paste."""

    def config(key: str, server: dict[str, object]) -> str:
        return json.dumps({key: {name: server}}, indent=2)

    return [
        ("Claude Code", "Run this, then sign in with /mcp.", f"claude mcp add --transport http {name} {url}"),
        ("Codex", "Run these.", f"codex mcp add {name} --url {url}\ncodex mcp login {name}"),
        ("Gemini CLI", f"Run this, then /mcp auth {name}.", f"gemini mcp add --transport http {name} {url}"),
        ("claude.ai and Claude Desktop", "Under Connectors, add a custom connector with this URL.", url),
        ("ChatGPT", "In developer mode, create an app with this URL and OAuth.", url),
        ("VS Code", "Put this in .vscode/mcp.json.", config("servers", {"type": "http", "url": url})),
        ("Cursor", "Put this in ~/.cursor/mcp.json.", config("mcpServers", {"url": url})),
        (
            "A host that only runs commands",
            "Add this to its list of servers.",
            config("mcpServers", {"command": "npx", "args": ["mcp-remote", url]}),
        ),
    ]

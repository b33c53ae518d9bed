"""The two tenants, as bundles."""

import random
from dataclasses import dataclass
from typing import Any

from benchmarks.load import AUTH

JSON = dict[str, Any]
PASSWORD = "only for this measurement"
_WORDS = """account alert basket cache cluster database deploy disk invoice latency network node order payment queue
region release replica restart rollback search service shard token traffic volume""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Size:
    slug: str
    tools: int
    runbooks: int
    prompts: int
    # Characters in the longest runbook, and in the longest prompt or argument.
    longest_runbook: int
    longest_text: int
    suggestions: int
    # In the answers of the Python tool and of the service, and in an answer that is cut.
    rows: int
    rows_when_cut: int

    @property
    def email(self) -> str:
        return f"admin@{self.slug}.example"


SMALL = Size("small", 20, 10, 5, 2000, 200, 10, 1, 500)
LARGE = Size("large", 5000, 2000, 1000, 900_000, 150_000, 1000, 300, 34_000)


def bundle(size: Size, service_url: str, authority: str) -> JSON:
    chance = random.Random(1)

    def words(count: int) -> str:
        return " ".join(chance.choices(_WORDS, k=count))

    def prose(length: int) -> str:
        return "".join(f"- {words(12)}.\n" for _ in range(length // 60 + 1))[:length]

    def tool(name: str, method: str, **arguments: JSON) -> JSON:
        schema = {"type": "object", "properties": {"count": {"type": "integer"}, **arguments}, "required": ["count"]}
        return {
            "name": name,
            "description": words(25),
            "kind": "read" if method == "GET" else "write",
            "connection": "service",
            "http": {"method": method, "path": "/rows/{count}"},
            "input_schema": schema,
            "rules": [{"then": "allow"}],
        }

    def filters() -> JSON:
        return {word: {"type": "string", "description": words(10)} for word in chance.sample(_WORDS, 5)}

    def prompt(name: str, length: int) -> JSON:
        text = {"description": words(15), "template": f"Review {{{{ id }}}}. {prose(length)}"}
        return {"name": name, "arguments": [{"name": "id", "required": True}], **text}

    def runbook(name: str, length: int) -> JSON:
        return {"uri": f"runbook://{name}", "title": words(4), "description": words(20), "text": prose(length)}

    tools = [tool(f"tool_{n}", "GET", **filters()) for n in range(size.tools - 2)]
    tools += [tool("write", "POST", note={"type": "string"}), {"name": "python", "python": "features.rows"}]
    runbooks = [runbook(f"page-{n}", 2000) for n in range(size.runbooks - 1)]
    runbooks.append(runbook("longest", size.longest_runbook))
    prompts = [prompt(f"prompt_{n}", 300) for n in range(size.prompts - 1)]
    suggest = {"id": [f"inc-{n}" for n in range(size.suggestions)]}
    prompts.append(prompt("longest", size.longest_text) | {"suggest": suggest})
    held = {"tools": [item["name"] for item in tools], "prompts": [item["name"] for item in prompts]}
    limits = {"calls_per_minute": 10**7, "actor_calls_per_minute": 10**7}
    return {
        "format": 1,
        "tenant": {"slug": size.slug, "private_networks": ["127.0.0.0/8"], "python_tools": ["features"]}
        | {"limits": limits},
        "members": [{"email": size.email, "roles": ["admin"], "groups": ["sre"]}],
        "service_accounts": [{"name": "bot", "owner": size.email, "groups": ["sre"]}],
        "connections": [{"name": "service", "url": service_url, "ca": authority, "auth": AUTH}],
        "tools": tools,
        "runbooks": runbooks,
        "prompts": prompts,
        "toolsets": [
            {"name": "listed", "groups": ["sre"], **held, "runbooks": [item["uri"] for item in runbooks]},
            {"name": "searched", "groups": ["sre"], "search": True, "tools": held["tools"]},
        ],
    }

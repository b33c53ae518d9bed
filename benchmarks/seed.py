"""Fills an installation, through the product's own functions, and prints the tokens and a session for it."""

import json
import os
import sys
from datetime import timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import django

from audit.actions import Action

os.environ["DJANGO_SETTINGS_MODULE"] = "platform_core.settings"
django.setup()

from django.db import transaction
from django.test import Client as Browser
from django.utils import timezone

from access import tokens
from access.endpoints import Endpoint
from access.models import Authorization, Client
from audit import log, search
from benchmarks.load import AUTH
from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from foundation.scope import tenant_scope
from gateway.jobs import statistics
from tenants.actors import actors
from tenants.models import User

SCHEMA = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 100}}, "required": ["name"]}


def tool(name: str, method: str, *rules: dict[str, str]) -> dict[str, Any]:
    return {
        "name": name,
        "description": "Current release of a service.",
        "kind": "read" if method == "GET" else "write",
        "connection": "deploys",
        "http": {"method": method, "path": "/services/{name}"},
        "input_schema": SCHEMA,
        "target": "service/{{ name }}",
        "rules": list(rules),
    }


def add_tenant(port: int, slug: str, *, tools: int = 50, members: int = 32, timeout: int = 30) -> list[str]:
    """Every call is checked by a rule. The operator's limits are on, and too high to be reached."""
    reads = [
        tool(f"tool_{n}", "GET", {"when": 'args.name == "vault"', "then": "deny"}) for n in range(max(1, tools - 2))
    ]
    write = tool("deploy", "POST", {"when": '!args.name.startsWith("held")', "then": "allow"})
    people = [{"email": f"m{number}@{slug}.example", "groups": ["sre"]} for number in range(members)]
    limits = {"calls_per_minute": 10**7, "actor_calls_per_minute": 10**7}
    bundle = {
        "format": 1,
        "tenant": {"slug": slug, "private_networks": ["127.0.0.0/8"], "limits": limits},
        "members": [{"email": f"admin@{slug}.example", "roles": ["admin", "approver"]}, *people],
        "connections": [
            {"name": "deploys", "url": f"http://127.0.0.1:{port}/{slug}", "timeout": f"{timeout}s", "auth": AUTH}
        ],
        "tools": [*reads, write],
        "toolsets": [{"name": "all", "groups": ["sre"], "tools": [item["name"] for item in (*reads, write)]}],
    }
    bundles.apply(json.dumps(bundle), by=OPERATOR)
    with tenant_scope(slug), transaction.atomic():
        return [oauth_token(slug, actor.member_id) for actor in actors(is_admin=False)]


def oauth_token(slug: str, member_id: int) -> str:
    """As the code flow leaves it."""
    client, _ = Client.objects.get_or_create(client_id="dcr_benchmark", defaults={"name": "Benchmark"})
    lifetime, token = timedelta(days=1), tokens.new_token()
    authorization = Authorization.objects.create(
        member_id=member_id,
        client=client,
        endpoint=Endpoint(slug).path,
        generation=1,
        expires_at=timezone.now() + lifetime,
    )
    tokens.store_access_token(authorization, token, scope="mcp", lifetime=lifetime)
    return token


def add_events(slug: str, count: int) -> None:
    """Each has an id of its own among its arguments, so the search index gains little from repeated words."""

    def entry(n: int) -> log.Entry:
        data = {
            "arguments": {"name": f"s{n % 997}", "id": str(uuid5(NAMESPACE_OID, str(n)))},
            "rule": {"number": None, "then": "allow"},
            "tool_version": 1,
        }
        facts = {"detail": "", "service_ok": True, "duration_ms": 5 + n % 40, "trace_id": f"{n:032x}"}
        who, outcome = f"m{n % 32}@{slug}.example", "succeeded" if n % 50 else "failed"
        what = f"tool_{n % 4998}", f"service/s{n % 997}"
        return log.Entry(Action.TOOL_CALLED, who, "dcr_benchmark", *what, outcome=outcome, data=data | facts)

    for start in range(0, count, 2000):
        log.record(*map(entry, range(start, min(start + 2000, count))))


def main(port: int, slug: str, *, events: int = 0, neighbours: int = 0, **sizes: int) -> None:
    seeded = {slug: add_tenant(port, slug, **sizes)}
    seeded |= {f"{slug}{n}": add_tenant(port, f"{slug}{n}", tools=2, members=1) for n in range(neighbours)}
    with tenant_scope(slug):
        add_events(slug, events)
    while statistics.count_everywhere() | search.list_everywhere():
        pass
    browser = Browser()
    browser.force_login(User.objects.get(email=f"admin@{slug}.example"))
    print(json.dumps({"tokens": seeded, "cookie": f"sessionid={browser.cookies['sessionid'].value}"}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], **json.loads(sys.argv[3]))

"""A fictional company of 300 members in 12 teams. Each team has three approvers, and owns one connection."""

import json

TEAMS = [
    "payments",
    "search",
    "catalog",
    "checkout",
    "identity",
    "mobile",
    "data",
    "platform",
    "billing",
    "support",
    "growth",
    "security",
]
_NAME = {"type": "string"}


def _member(number):
    team, rank = TEAMS[number % 12], number // 12
    groups = [team, *["oncall"] * (rank == 3), *["leads"] * (rank == 0 and team == "platform")]
    roles = ["approver"] * (rank < 3) + {"platform24": ["admin"], "security24": ["admin"], "data24": ["auditor"]}.get(
        f"{team}{rank}", []
    )
    return {"email": f"{team}{rank}@SLUG.example", "groups": groups, "roles": roles}


def _tools(team):
    where = {"connection": team, "target": "service/{{ name }}"}
    yield where | {
        "name": f"{team}_status",
        "kind": "read",
        "http": {"method": "GET", "path": "/services/{name}"},
        "input_schema": {"type": "object", "properties": {"name": _NAME}, "required": ["name"]},
    }
    yield where | {
        "name": f"{team}_deploy",
        "http": {"method": "POST", "path": "/services/{name}/deploy"},
        "input_schema": {
            "type": "object",
            "properties": {"name": _NAME, "release": _NAME, "config": _NAME},
            "required": ["name", "release"],
        },
        "effect": "Deploy {{ release }} of {{ name }}",
        "version": {
            "tool": f"{team}_status",
            "arguments": {"name": "{{ name }}"},
            "pointer": "/version",
            "send_as": "If-Match",
        },
    }


_PRODUCTION = {"then": "approve", "quorum": 2, "break_glass": "oncall", "escalate": {"after": "10m", "to": "leads"}}
BUNDLE = json.dumps(
    {
        "format": 1,
        "tenant": {"slug": "SLUG", "name": "Initech", "private_networks": ["127.0.0.0/8"]},
        "members": list(map(_member, range(300))),
        "connections": [{"name": team, "url": "UPSTREAM", "owner": team} for team in TEAMS],
        "tools": [tool for team in TEAMS for tool in _tools(team)],
        "toolsets": [
            {"name": team, "groups": [team], "tools": [tool["name"] for tool in _tools(team)]} for team in TEAMS
        ],
        "policies": [
            {"name": "production", "match": {"connections": ["payments"], "kind": "write"}, "rules": [_PRODUCTION]}
        ],
    }
)

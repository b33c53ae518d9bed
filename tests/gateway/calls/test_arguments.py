import pytest

from foundation.problems import Invalid
from tests.support.world import run_worker

SCHEMA = {
    "type": "object",
    "properties": {
        "ids": {"type": "array"},
        "filter": {"anyOf": [{"$ref": "#/$defs/filter"}, {"type": "null"}]},
        "count": {"type": "integer"},
        "text": {"type": ["string", "array"]},
        "createdBy": {"type": "string"},
    },
    "$defs": {"filter": {"type": "object"}},
    "additionalProperties": True,
}


@pytest.fixture
def note(acme):
    document = {
        "name": "note",
        "connection": "deploys",
        "http": {"method": "POST", "path": "/notes"},
        "input_schema": SCHEMA,
    }
    acme.expose(
        document | {"rules": [{"when": "has(args.count) && args.count > 5", "then": "deny"}, {"then": "allow"}]}
    )
    return lambda key="k", **arguments: acme.host().call("note", operation_key=key, **arguments)


def test_json_sent_as_text_is_read_where_text_cannot_be_meant(note, deploys):
    assert not note(ids="[1, 2]", filter='{"a": 1}', count="3", text="[1]")["isError"]
    assert deploys.writes[0].json == {"ids": [1, 2], "filter": {"a": 1}, "count": 3, "text": "[1]"}
    assert "denies" in note("k2", count="9")["content"][0]["text"]
    assert "Invalid arguments" in note("k3", ids="{}")["content"][0]["text"]


def test_a_fixed_argument_comes_from_the_caller_and_cannot_be_given(acme, deploys, note):
    acme.edit("tool", "note", fixed={"createdBy": "{{ actor.email }}", "tags": ["via {{ tenant }}", 1]}, rules=[])
    [listing] = [tool for tool in acme.host().rpc("tools/list")["tools"] if tool["name"] == "note"]
    assert "createdBy" not in listing["inputSchema"]["properties"]
    assert all(
        "sets this argument itself" in note(**{name: "x"})["content"][0]["text"] for name in ("createdBy", "CREATEDBY")
    )
    asked = note(count=1)["_meta"]["signalbox/operation"]["id"]
    assert "createdBy (set by Signalbox)" in acme.browser("cho").get(acme.page(asked)).text
    acme.decide("cho", asked)
    run_worker()
    assert deploys.writes[0].json == {"count": 1, "createdBy": acme.email("ben"), "tags": [f"via {acme.slug}", 1]}


@pytest.mark.parametrize("value", ["{{ count }}", "{{ actor.groups }}", "{{ actor }}"])
def test_a_fixed_value_uses_nothing_else(acme, note, value):
    with pytest.raises(Invalid, match="can use only"):
        acme.edit("tool", "note", fixed={"createdBy": value})

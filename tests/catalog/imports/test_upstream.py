"""An MCP server's items are imported in a form that hosts accept, and one bad item costs only itself."""

import json

import pytest
from django.core.management import CommandError

from catalog.compiled import compatibility
from catalog.compiled.tools import CompiledTool
from catalog.formats.schemas import Validator
from catalog.models import ImportedItem, Pin
from tests.support.forms import url_of
from tests.support.host import LEGACY
from tests.support.importing import sync
from tests.support.upstream import Upstream
from tests.support.world import hidden_fields

pytestmark = pytest.mark.once

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
IDS = {"type": "object", "properties": {"ids[]": {"type": "array", "items": NUMBER}}, "required": ["ids[]"]}


@pytest.fixture
def listing(acme, start):
    """What a server lists. Unlike the SDK's, it sends malformed items too. A listing under `failing` is an error."""
    listed = {"tools": [], "resources": [], "resourceTemplates": [], "prompts": [], "failing": []}
    capabilities = {"tools": {}, "resources": {}, "prompts": {}}
    hello = {"protocolVersion": LEGACY, "capabilities": capabilities, "serverInfo": {"name": "up", "version": "1"}}

    def answer(request):
        message = json.loads(request.body or "{}")
        if "id" not in message:
            return 202, b""
        key = message["method"].removesuffix("/list").replace("s/templates", "Templates")
        if key in listed["failing"] or key not in (*listed, "initialize"):
            outcome = {"error": {"code": -32603 if key in listed else -32601, "message": "Out of order"}}
        else:
            outcome = {"result": hello if key == "initialize" else {key: listed[key]}}
        return 200, {"jsonrpc": "2.0", "id": message["id"]} | outcome

    server = start(Upstream())
    server.answer = answer
    acme.put("connection", {"name": "up", "type": "mcp", "url": f"{server.url}/mcp"})
    return listed


@pytest.fixture
def imported(acme, listing):
    def run(schema, *options, **more):
        listing["tools"] = [{"name": "op", "description": "Words.", "inputSchema": schema, **more}]
        return sync(acme, "up", *options), acme.document("tool", "op")

    return run


def test_one_bad_item_costs_only_itself_and_is_named(acme, listing):
    listing["tools"] = [
        7,
        {"title": "Nameless"},
        {"name": "empty", "inputSchema": {}, "annotations": None, "execution": "x"},
        {"name": "none"},
        {"name": "text", "inputSchema": "x"},
        {"name": "array", "inputSchema": {"type": "array"}},
        {"name": "loop", "inputSchema": {"$ref": "#"}},
        {"name": "typo", "inputSchema": {"properties": {"a": {"type": "text"}}}},
    ]
    listing["prompts"] = [{"name": "bad", "arguments": [None]}, {"name": "good", "arguments": None}]
    listing["resources"] = [{"name": "x"}, {"uri": "doc://a"}]
    lines = [line.partition(": ")[0] for line in sync(acme, "up").splitlines() if not line.startswith(" ")]
    assert lines == [
        "skipped tool number 1 of the tools",
        "skipped tool number 2 of the tools (Nameless)",
        *(f"skipped tool {name}" for name in ("text", "array", "loop", "typo")),
        "skipped runbook number 1 of the resources (x)",
        "skipped prompt bad",
        *("new tool empty", "new tool none", "new runbook doc://a", "new prompt good"),
    ]


def test_the_items_of_a_failed_listing_are_not_called_gone(acme, listing):
    listing |= {"resources": [{"uri": "doc://a"}], "prompts": [{"name": "p"}]}
    sync(acme, "up")
    listing |= {"resources": [], "prompts": [], "failing": ["resources"], "tools": [{"name": "t"}]}
    report = sync(acme, "up")
    assert all(w in report for w in ("listing failed", "unknown runbook doc://a", "gone prompt p", "new tool t"))
    with pytest.raises(CommandError, match="not all of it could be compared"):
        sync(acme, "up", "--check")
    listing["failing"] = ["tools"]
    with pytest.raises(CommandError):
        sync(acme, "up")
    assert acme.document("tool", "t")["mcp"] == "t"


@pytest.mark.parametrize("pattern", ["^(?!\\.)[a-z]+$", "^a{0,2000}$"])
def test_a_pattern_that_cannot_run_is_left_to_the_server(imported, pattern):
    either = {"oneOf": [TEXT | {"pattern": pattern}, TEXT | {"maxLength": 1}]}
    report, tool = imported({"type": "object", "properties": {"a": either, "pattern": TEXT | {"pattern": "^x"}}})
    assert f"left for the server to check: {pattern}" in report
    validator = Validator(tool["input_schema"])
    assert (validator.faults({"a": "."}), len(validator.faults({"pattern": "y"}))) == ([], 1)


def test_alternatives_and_odd_names_become_what_hosts_accept(acme, imported):
    by_name = {"properties": {"name": TEXT, "kind": {"const": "name"}}, "required": ["name", "kind"]}
    by_ids = {"properties": IDS["properties"] | {"ids": TEXT, "kind": {"const": "ids"}}, "required": ["ids[]", "kind"]}
    report, tool = imported({"oneOf": [by_name, {"$ref": "#/$defs/ids"}], "$defs": {"ids": by_ids}})
    assert ("flattened" in report, "ids[] is ids_2" in report, tool["mcp_arguments"]) == (
        True,
        True,
        {"ids_2": "ids[]"},
    )
    assert tool["input_schema"]["required"] == ["kind"]
    assert Validator(tool["input_schema"]).faults({"kind": "ids", "ids_2": [1]}) == []
    with acme.scope():
        assert list(compatibility.concerns(CompiledTool.alone(acme.edit("tool", "op")))) == []
    assert sync(acme, "up", "--check") == ""


def test_an_accepted_change_keeps_the_names_that_rules_use(acme, imported):
    imported(IDS)
    acme.edit("tool", "op", rules=[{"when": "size(args.ids) > 5", "then": "deny"}])
    wider = IDS | {"properties": {"ids": TEXT, "tags[]": TEXT} | IDS["properties"]}
    assert "is held" in imported(wider)[0]
    admin = acme.browser("ana")
    admin.post("/admin/held/", hidden_fields(admin.get("/admin/held/")))
    assert acme.document("tool", "op")["mcp_arguments"] == {"ids": "ids[]", "ids_2": "ids", "tags": "tags[]"}
    assert sync(acme, "up", "--check").startswith("unchanged tool op")
    acme.edit("tool", "op", rules=[])
    assert "mcp_arguments" not in imported({"type": "object", "properties": {"n": NUMBER}}, "--accept")[1]
    assert sync(acme, "up", "--check") == ""


@pytest.mark.parametrize(("edit", "argument"), [({"title": "Mine"}, "ids"), ({"sensitive": ["ids[]"]}, "ids[]")])
def test_what_an_earlier_release_imported_is_not_held_or_changed(acme, imported, edit, argument):
    earlier = {"name": "op", "description": "Words.", "connection": "up", "mcp": "op", "input_schema": IDS}
    row = acme.put("tool", earlier | edit)
    with acme.scope():
        ImportedItem.objects.create(connection=row.connection, kind="tool", source="op", key="op", document=earlier)
    imported(IDS, "--check")
    report, tool = imported(IDS)
    assert ("held" in report, tool) == (False, earlier | edit | {"kind": "write"})
    tool = imported(IDS, "--accept")[1]
    assert (list(tool["input_schema"]["properties"]), tool | edit, "effect" in tool) == ([argument], tool, True)
    with acme.scope():
        Pin.objects.all().delete()
    assert sync(acme, "up", "--check") == ""


def test_a_write_gets_a_target_and_an_effect_without_secrets(acme, imported):
    properties = {"path": TEXT, "content": TEXT, "access_token": TEXT, "mode": NUMBER, "user-name": TEXT}
    imported({"type": "object", "properties": properties, "required": ["path", "content"]}, title="Write File")
    with acme.scope():
        tool, given = (
            CompiledTool.alone(acme.edit("tool", "op")),
            dict.fromkeys(properties, "x") | {"path": "/a", "mode": 6},
        )
        assert (tool.target(given), tool.effect(given)) == ("/a", "Write File, path: /a, mode: 6")


def test_publishing_a_draft_from_the_list_accepts_that_it_is_a_read(acme, imported):
    assert imported(IDS, annotations={"readOnlyHint": True})[1]["kind"] == "write"
    form = {"action": "publish", "toolset": "oncall", "_selected_action": url_of(acme, "tool", "op").split("/")[4]}
    assert "now reads: op" in acme.browser("ana").post("/admin/catalog/tool/", form | {"index": 0}, follow=True).text
    assert acme.document("tool", "op")["kind"] == "read"


def test_a_read_gets_its_output_schema_when_it_is_published(acme, imported):
    output = {"type": "object", "properties": {"n": NUMBER}}
    more = {"outputSchema": output, "icons": [{"src": "data:,"}], "annotations": {"readOnlyHint": True}}
    report, draft = imported(IDS, **more)
    assert ("icons are dropped" in report, "output_schema" in draft) == (True, False)
    read = imported(IDS, "--publish-to", "oncall", **more)[1]
    assert (read["kind"], read["output_schema"], "effect" in read or "target" in read, sync(acme, "up")) == (
        "read",
        output,
        False,
        "",
    )
    report, write = imported(IDS, "--accept", outputSchema=output)
    assert ("outputSchema is dropped" in report, write["kind"], "output_schema" in write) == (True, "write", False)
    assert write["effect"].startswith("Op")

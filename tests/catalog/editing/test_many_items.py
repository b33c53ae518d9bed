import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from catalog.editing import bundles
from catalog.editing.editor import editing
from catalog.editing.kinds import CONNECTIONS, TOOLS
from catalog.editing.kinds.base import OPERATOR
from catalog.editing.kinds.content import check_template
from foundation.problems import Invalid
from tests.support.importing import sync


def tool(name, on="deploys"):
    return {"name": name, "kind": "read", "connection": on, "http": {"method": "GET", "path": f"/{name}"}}


def statements(work, *verbs):
    with CaptureQueriesContext(connection) as queries:
        work()
    return [query["sql"] for query in queries if query["sql"].startswith(verbs)]


def apply(world, tools):
    return bundles.apply(json.dumps({"format": 1, "tenant": {"slug": world.slug}, "tools": tools}), by=OPERATOR)


def test_a_bundle_asks_as_few_questions_about_thirty_new_tools_as_about_three(acme):
    few, many = ([tool(f"t{count}_{n}") for n in range(count)] for count in (3, 30))
    first, second = (statements(lambda tools=tools: apply(acme, tools), "SELECT") for tools in (few, many))
    about_tools = [sum("catalog_" in sql or "connectors_" in sql for sql in some) for some in (first, second)]
    assert about_tools[0] == about_tools[1] > 0


def test_a_tool_that_comes_back_goes_on_from_its_last_version(acme):
    apply(acme, [tool("again")])
    acme.remove("tool", "again")
    assert [(change.action, change.version) for change in apply(acme, [tool("again")])] == [("created", 3)]
    with acme.scope():
        assert TOOLS.find("again").version == 3


def test_a_new_tool_that_is_listed_twice_is_refused(acme):
    with pytest.raises(Invalid, match="listed twice"):
        apply(acme, [tool("twin"), tool("twin") | {"title": "Other"}])


def test_a_tool_is_checked_against_its_connection_as_the_same_edit_left_it(acme):
    with acme.scope(), editing(OPERATOR, dry_run=True) as editor:
        editor.put(CONNECTIONS, {"name": "brief", "url": "https://brief.example"})
        editor.put(TOOLS, tool("one", "brief"))
        editor.remove(TOOLS, "one")
        editor.remove(CONNECTIONS, "brief")
        with pytest.raises(Invalid, match="there is no connection 'brief'"):
            editor.put(TOOLS, tool("two", "brief"))


def test_an_import_of_what_is_unchanged_writes_no_record(acme, tmp_path):
    (file := tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": {"/a": {"get": {}}}}))
    record = 'INSERT INTO "catalog_importeditem" ("'
    first, second = (statements(lambda: sync(acme, "deploys", "--openapi", file), record) for _ in range(2))
    assert (len(first), second) == (1, [])


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("Stop {{ other }} now", "no argument 'other'"),
        ("Stop{% if name is defined %} {{ name }}", "line 1"),
        ("Stop\n{% endif %}", "line 2"),
        ("Stop {{ loop }}", "cannot be used"),
    ],
)
def test_a_template_is_refused_although_a_good_one_had_the_same_text(template, fault):
    check_template("Stop {{ name }} now", ["name"])
    with pytest.raises(ValueError, match=fault):
        check_template(template, ["name"])

"""An import never undoes or gets around what an admin decided."""

import json

import pytest

from tests.support.importing import sync

TEXT = {"type": "string"}
PUBLISH = ("--publish-to", "oncall")


@pytest.fixture
def load(acme, tmp_path):
    def run(method, operation, *options):
        file = tmp_path / "api.json"
        file.write_text(json.dumps({"openapi": "3.0.3", "paths": {"/x": {method: {"operationId": "op", **operation}}}}))
        return sync(acme, "deploys", "--openapi", file, *options)

    return run


@pytest.mark.parametrize(
    "edit", [{"rules": [{"when": 'args.env == "dev"', "then": "allow"}, {"then": "deny"}]}, {"fixed": {"env": "dev"}}]
)
def test_an_argument_that_is_checked_or_fixed_is_not_moved(acme, load, edit):
    operation = {"requestBody": {"content": {"application/json": {"schema": {"properties": {"env": TEXT}}}}}}
    load("post", operation)
    acme.edit("tool", "op", **edit)
    before = acme.document("tool", "op")
    report = load("post", operation | {"parameters": [{"name": "env", "in": "query", "schema": TEXT}]})
    assert "env would set something else" in report
    assert acme.document("tool", "op") == before


@pytest.mark.parametrize(("path", "report"), [("/other", "new tool deploys_op"), ("/x", "changed tool op")])
def test_a_tool_of_the_same_name_is_adopted_only_if_it_is_the_same_operation(acme, load, path, report):
    acme.expose({"name": "op", "kind": "read", "connection": "deploys", "http": {"method": "GET", "path": path}})
    assert load("get", {"summary": "Words"}).startswith(report)


def test_a_withdrawn_tool_is_published_again_only_by_name(acme, load):
    load("get", {}, *PUBLISH)
    acme.edit("toolset", "oncall", tools=["get_service"])
    assert "an admin took it out of oncall" in load("get", {}, *PUBLISH)
    assert acme.document("toolset", "oncall")["tools"] == ["get_service"]
    assert "published to oncall" in load("get", {}, *PUBLISH, "--only", "op")
    assert acme.document("toolset", "oncall")["tools"] == ["get_service", "op"]

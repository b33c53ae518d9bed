"""An operation is sent as it is described, or the import says what differs."""

import pytest

from catalog.imports import names
from catalog.imports.offers import Offer

pytestmark = pytest.mark.once

TEXT = {"type": "string"}
JSON_PATCH, MERGE_PATCH = "application/json-patch+json", "application/merge-patch+json"
OPERATIONS = [{"op": "remove", "path": "/a"}]


def body(schema, *media_types, **media):
    return {"requestBody": {"content": {t: {"schema": schema, **media} for t in media_types or ["application/json"]}}}


def parameter(name, place, **more):
    return {"parameters": [{"name": name, "in": place, "schema": TEXT, **more}]}


@pytest.mark.parametrize(
    ("schema", "offered", "value", "expected"),
    [
        ({"type": "object"}, [JSON_PATCH, MERGE_PATCH], {"a": 1}, MERGE_PATCH),
        ({"type": "object"}, [JSON_PATCH, "application/json"], {"a": 1}, "application/json"),
        ({"type": "array"}, [MERGE_PATCH, JSON_PATCH], OPERATIONS, JSON_PATCH),
        ({"type": "object"}, [JSON_PATCH], OPERATIONS, JSON_PATCH),
    ],
)
def test_a_patch_has_the_type_that_fits_its_body(sent, schema, offered, value, expected):
    request = sent("patch", "/x", body(schema, *offered), {"body": value})
    assert (request.headers["Content-Type"], request.json) == (expected, value)


def test_a_versioning_accept_header_is_sent(sent):
    accept = parameter("Accept", "header", schema={"default": "application/vnd.x+json;version=2"})
    assert sent("get", "/x", accept, {}).headers["Accept"] == "application/vnd.x+json;version=2"


def test_a_querystring_is_sent_field_by_field(sent):
    content = {"application/x-www-form-urlencoded": {"schema": {"properties": {"q": TEXT, "n": {}}}}}
    operation = {"parameters": [{"name": "all", "in": "querystring", "content": content}]}
    assert sent("get", "/x", operation, {"q": "a b", "n": 1}, openapi="3.2.0").path == "/x?q=a%20b&n=1"


def test_a_variable_in_the_unused_host_needs_no_default(sent):
    assert sent("get", "/x", {}, {}, servers=[{"url": "https://{region}.example:{port}/v1"}]).path == "/v1/x"


def test_a_field_that_only_the_example_has_can_be_sent(sent):
    operation = body({"properties": {"a": TEXT}}, example={"a": "1", "b": 2})
    assert sent("post", "/x", operation, {"a": "1", "b": 2}).json == {"a": "1", "b": 2}


def test_the_refusal_of_a_slash_names_the_fix(sent):
    assert "`slashes: true` on filepath" in sent("get", "/x/{filepath}", {}, {"filepath": "a/b"})


DIFFERENCES = [
    ("get", body({}), "without its optional body (application/json)"),
    ("delete", body({}, "application/xml"), "without its optional body (application/xml)"),
    ("get", parameter("sid", "cookie"), "without the cookie parameter sid"),
    ("get", parameter("Authorization", "header"), "header Authorization is not an argument"),
    ("get", parameter("id", "path"), "without id, for which its path has no place"),
    ("get", parameter("q", "querystring", content={"application/json": {}}), "without the querystring parameter q"),
    ("get", parameter("q", "query", allowReserved=True), "Reserved characters in q"),
    ("get", parameter("q", "query", example=5), 'would be refused (q: must be of type "string")'),
    ("get", parameter("q", "query", schema={"pattern": "(?=a)"}), "to check: pattern in q"),
    ("get", {"servers": [{"url": "https://other.example"}]}, "sends it to https://other.example"),
    ("get", {"description": "x" * 2000}, "are cut: the operation"),
    ("post", body({"properties": {"a": {"multipleOf": 2, "not": {}}}}), "to check: not in a, multipleOf in a"),
    ("post", body({"properties": {"a": {"allOf": [{"minimum": 5}, {"minimum": 1}]}}}), "to check: minimum in a"),
    ("post", body({"properties": {"a": TEXT, "id": {"readOnly": True}}}), "Read-only fields are left out: id"),
    ("post", body({"properties": {"a": TEXT}, "required": ["a"]}), "optional, but a call must give a"),
    ("post", body({"$ref": "#/Node"}), "any value is accepted inside next"),
    ("post", body({"properties": {"f": {"type": "file"}}}, "multipart/form-data"), "without the file f"),
    ("post", body({}, "application/json", "text/csv"), "never as text/csv"),
    ("post", {"callbacks": {"done": {}}}, "callbacks are not imported"),
]


def test_each_difference_is_a_note_on_its_tool(load):
    paths = {f"/p{n}": {method: operation} for n, (method, operation, _) in enumerate(DIFFERENCES)}
    reports = load(paths, Node={"properties": {"next": {"$ref": "#/Node"}}}).split("new tool ")[1:]
    for (_, _, words), report in zip(DIFFERENCES, reports, strict=True):
        assert words in report.partition("note: ")[2]


def test_a_note_is_shown_once_and_a_new_one_even_if_the_tool_is_unchanged(load):
    assert load({"/x": {"get": {}}}) == "new tool get_x (GET /x)\n"
    paths = {"/x": {"get": parameter("sid", "cookie")}}
    assert load(paths).startswith("unchanged tool get_x (GET /x)\n    note: It is imported without the cookie")
    assert load(paths) == ""


def test_additional_operations_and_webhooks_are_named(load):
    report = load({"/x": {"additionalOperations": {"COPY": {}}}}, openapi="3.2.0", webhooks={"paid": {"post": {}}})
    assert [line.partition(":")[0] for line in report.splitlines()] == [
        "skipped tool COPY /x",
        "skipped tool webhook paid",
    ]


def test_long_names_keep_what_tells_them_apart():
    wanted = {
        "patch_apps_v1_namespaced_deployment_scale": "patch_apps_v1_ns_deployment_scale",
        "patch_apps_v1_namespaced_deployment_status": "patch_apps_v1_ns_deployment_status",
        "read_admissionregistration_v1alpha1_mutating_admission_policy": "read_admiss_v1a1_mutati_admission_policy",
        "list_every_subscriber_of_the_current_account": "list_eve_subscriber_of_the_curr_account",
        "list_every_subscription_of_the_current_account": "list_eve_subscription_of_the_cur_account",
        "short.name": "short_name",
    }
    offers = names.fit_all(Offer("tool", name, {"name": name}) for name in wanted)
    assert {offer.source: offer.document["name"] for offer in offers} == wanted


def test_a_bundle_s_tool_keeps_the_name_that_an_earlier_release_gave_it(acme, load):
    name = "patch_apps_v1_namespaced_deployme_e84a9b"
    acme.put("tool", {"name": name, "connection": "api", "http": {"method": "PATCH", "path": "/x"}})
    assert load({"/x": {"patch": {"operationId": "patchAppsV1NamespacedDeploymentScale"}}}).startswith(
        f"changed tool {name}"
    )

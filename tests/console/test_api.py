import jsonschema
import pytest
from django.test import Client

from tests.support.host import Host
from tests.support.world import run_worker

JSON = {"content_type": "application/json"}


@pytest.fixture
def base(acme):
    return f"/api/v1/t/{acme.slug}"


def test_every_list_has_results_and_next(acme, base):
    acme.ask()
    for name in ("tools", "runbooks", "prompts", "toolsets", "approvals", "operations", "audit"):
        body = acme.api("ana").get(f"{base}/{name}/").json()
        assert (bool(body["results"]), body["next"]) == (True, None)


def test_a_token_is_good_for_one_door_of_one_tenant(acme, other, base, origin):
    mcp = Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {acme.token('ana')}"})
    for client in (mcp, other.api("ana"), acme.browser("ana")):
        response = client.get(f"{base}/tools/")
        assert (response.status_code, response["WWW-Authenticate"][:6]) == (401, "Bearer")
    api_token = acme.api("ben").defaults["HTTP_AUTHORIZATION"].split()[1]
    assert Host(f"{origin}/t/{acme.slug}/mcp", api_token).post("tools/list").status_code == 401


def test_an_item_is_created_changed_and_deleted_with_its_version_as_etag(acme, base):
    api, url = acme.api("ana"), f"{base}/runbooks/runbook://a/b.md/"
    created = api.post(f"{base}/runbooks/", {"uri": "runbook://a/b.md", "text": "one"}, **JSON)
    assert (created.status_code, created["ETag"]) == (201, '"1"')
    assert api.post(f"{base}/runbooks/", created.json(), **JSON).status_code == 409
    changed = api.patch(url, {"title": "A"}, headers={"If-Match": '"1"'}, **JSON)
    assert changed.json() == api.get(url).json() == {"uri": "runbook://a/b.md", "title": "A", "text": "one"}
    assert api.put(url, {"text": "two"}, headers={"If-Match": '"1"'}, **JSON).status_code == 412
    assert [api.delete(url).status_code, api.get(url).status_code] == [204, 404]
    assert [e.data["via"] for e in acme.events(subject="runbook://a/b.md")] == ["api"] * 3


def test_a_mistake_names_its_place(acme, base):
    response = acme.api("ana").patch(f"{base}/tools/rollback/", {"rules": [{"then": "maybe"}]}, **JSON)
    assert (response.status_code, response.json()["problems"][0]["place"]) == (400, ["rules", 0, "then"])


def test_secrets_and_the_operators_keys_stay_out(acme, base):
    api, url = acme.api("ana"), f"{base}/connections/deploys/"
    assert api.get(url).json()["auth"] == {"type": "bearer"}
    assert api.patch(url, {"auth": {"type": "bearer", "secret_env": "HOME"}}, **JSON).status_code == 400


def test_people_see_only_the_operations_that_concern_them(acme, base):
    asked = acme.ask(acme.host("cho"), ticket_pin="pin-4821")
    seen = {name: acme.api(name).get(f"{base}/operations/").json()["results"] for name in ("ben", "fay", "eve", "dee")}
    assert {name: [row["id"] for row in rows] for name, rows in seen.items()} == {
        "ben": [],
        "fay": [],
        "eve": [asked],
        "dee": [asked],
    }
    assert seen["dee"][0]["arguments"]["ticket_pin"] == "[masked]"


def test_polling_the_audit_log_misses_nothing(acme, base):
    api, url, seen = acme.api("dee"), f"{base}/audit/?limit=7", []
    for _ in range(2):
        while (page := api.get(url).json())["results"]:
            seen += [event["seq"] for event in page["results"]]
            url = page["poll"]
        last = len(acme.events())
        acme.ask()
    assert seen == list(range(1, last + 1))


def test_a_filtered_poll_moves_on_past_events_that_do_not_match(acme, base):
    api = acme.api("dee")
    page = api.get(f"{base}/audit/?action=tool.called").json()
    assert (page["results"], page["poll"].endswith(f"after={len(acme.events())}")) == ([], True)
    asked = acme.ask()
    assert [event["operation"] for event in api.get(page["poll"]).json()["results"]] == [asked]


def test_a_bundle_is_tried_and_applied_and_a_deleted_item_comes_back_from_history(acme, base):
    api, bundle = acme.api("ana"), f"format: 1\ntenant: {{slug: {acme.slug}}}\nprompts: [{{name: hi, template: Hi}}]"
    for query, status in (("?dry_run=true", 404), ("", 200)):
        assert api.post(f"{base}/bundle/?dry-run=true", bundle, content_type="application/yaml").status_code == 400
        [change] = api.post(f"{base}/bundle/{query}", bundle, content_type="application/yaml").json()["changes"]
        assert (change["after"]["template"], api.get(f"{base}/prompts/hi/").status_code) == ("Hi", status)
    api.delete(f"{base}/prompts/hi/")
    assert api.post(f"{base}/history/", {"kind": "prompt", "key": "hi", "number": 1}, **JSON).json()["number"] == 3
    versions = api.get(f"{base}/history/?kind=prompt&key=hi").json()["results"]
    assert [(version["via"], bool(version["document"])) for version in versions] == [
        ("api", kept) for kept in (True, False, True)
    ]


def test_nothing_in_the_api_decides_an_approval(acme, base):
    asked, api = acme.ask(), acme.api("cho")
    for url in (f"{base}/approvals/{asked}/", f"{base}/operations/{asked}/", acme.page(asked)):
        for method in (api.post, api.put, api.patch, api.delete):
            assert method(url, {"decision": "approve", "status": "approved"}, **JSON).status_code in (302, 405)
    assert acme.operation(asked).approval.status == "pending"


def test_the_openapi_description_fits_what_the_api_answers(acme, base, capsys):
    described = Client(SERVER_NAME="127.0.0.1").get("/api/v1/openapi.json").json()
    assert capsys.readouterr().err == ""
    acme.decide("cho", asked := acme.ask())
    run_worker()
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    change = acme.send("ana", "patch", "settings/", {"review_changes": False}).json()["id"]
    api, checked = acme.api("ana"), 0
    query = {"history": "?kind=tool&key=rollback", "exposure": f"?member={acme.email('ben')}"}
    for path, operations in described["paths"].items():
        schema = (
            operations.get("get", {}).get("responses", {}).get("200", {}).get("content", {}).get("application/json")
        )
        if schema and "{key}" not in path:
            response = api.get(
                path.format(
                    tenant=acme.slug,
                    id=change if "changes" in path else asked,
                    seq=acme.events("operation.finished")[0].seq,
                )
                + query.get(path.split("/")[5], "")
            )
            assert response.status_code == 200, path
            jsonschema.validate(response.json(), schema["schema"] | {"components": described["components"]})
            checked += 1
    assert (checked, "secret" in described["components"]["schemas"]["AuthSpec"]["properties"]) == (25, True)

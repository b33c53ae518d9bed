"""Publishing, the matrix, the stop switches and "View as"."""

import re

import pytest

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR
from tests.support.forms import url_of
from tests.support.host import text
from tests.support.world import run_worker


@pytest.fixture
def admin(acme):
    return acme.browser("ana")


def act(acme, admin, action, *names, **form):
    picked = [url_of(acme, "tool", name).split("/")[-3] for name in names]
    return admin.post("/admin/catalog/tool/", {"action": action, "index": 0, "_selected_action": picked, **form})


def matrix_of(admin):
    return {"opened": re.findall(r'name="opened" value="([^"]*)"', admin.get("/admin/exposure/").text)}


def test_tools_are_published_and_withdrawn_in_bulk(acme, admin):
    acme.put("toolset", {"name": "all", "groups": ["everyone"]})
    dee, ben = acme.host("dee"), acme.host("ben")
    act(acme, admin, "publish", "get_service", "rollback", toolset="all")
    assert dee.tools() == ["get_service", "operation_status", "read_result", "rollback", "submit_plan"]
    act(acme, admin, "withdraw", "rollback", toolset="all")
    assert (dee.tools(), "rollback" in ben.tools()) == (["get_service", "read_result"], True)
    act(acme, admin, "withdraw", "get_service", "rollback")
    assert (dee.tools(), ben.tools()) == ([], ["read_result", "read_runbook", "search_runbooks"])


def test_the_matrix_saves_only_changed_rows_and_never_over_someone_elses_edit(acme, admin):
    acme.put("toolset", {"name": "extra"})
    opened = matrix_of(admin)
    acme.edit("toolset", "oncall", groups=["dba"])
    admin.post("/admin/exposure/", opened | {"groups:oncall": ["sre"], "groups:extra": ["everyone", "sre"]})
    groups = [acme.document("toolset", name)["groups"] for name in ("oncall", "extra")]
    assert groups == [["dba"], ["everyone", "sre"]]
    assert (
        "Someone else changed"
        in admin.post("/admin/exposure/", opened | {"groups:oncall": ["everyone"]}, follow=True).text
    )
    assert acme.document("toolset", "oncall")["groups"] == ["dba"]


@pytest.mark.parametrize("switch", ["writes", "rollback", "get_service"])
def test_a_stop_refuses_new_calls_and_ends_those_already_approved(acme, admin, deploys, switch):
    host, call = acme.host(), {"name": "sandbox", "release": "v1", "operation_key": "later"}
    acme.decide("cho", asked := acme.ask())
    admin.post("/admin/writes/", {"writes": "stop"}) if switch == "writes" else act(acme, admin, "stop", switch)
    bundles.apply(acme.bundle, by=OPERATOR, prune=True)
    run_worker()
    assert (acme.status(asked), "An admin has stopped" in text(host.call("rollback", **call))) == ("stale", True)
    assert host.call("get_service", name="api")["isError"] is (switch == "get_service")
    assert (deploys.writes, acme.events("tool.called", subject="rollback")[-1].outcome) == ([], "stopped")

    admin.post("/admin/writes/", {"writes": "start"}) if switch == "writes" else act(acme, admin, "start", switch)
    assert not host.call("rollback", **call)["isError"]


def test_neither_an_old_download_nor_an_old_version_undoes_a_stop(acme, admin):
    api, base = acme.api("ana"), f"/api/v1/t/{acme.slug}"
    bundle = api.get(f"{base}/bundle/").content
    api.patch(f"{base}/settings/", {"writes_stopped": True}, content_type="application/json")
    assert api.post(f"{base}/bundle/?prune=true", bundle, content_type="application/yaml").json()["changes"] == []
    admin.post(url_of(acme, "tenant", acme.slug, "history"), {"restore": 1, "opened_version": 2})
    assert api.get(f"{base}/settings/").json()["writes_stopped"] is True


@pytest.mark.parametrize(("name", "toolset"), [("ben", ""), ("ben", "found"), ("dee", ""), ("dee", "oncall")])
def test_view_as_shows_exactly_what_the_host_lists(acme, admin, name, toolset):
    acme.put("tool", {"name": "whoami", "python": "toolbox.whoami"})
    acme.put("toolset", {"name": "found", "groups": ["everyone"], "search": True, "tools": ["whoami"]})
    page = admin.get(f"/admin/view-as/?member={acme.email(name)}&toolset={toolset}")
    assert page.context["lists"]["Tools"] == acme.host(name, toolset).tools()


def test_view_as_says_why(acme):
    acme.put("tool", {"name": "whoami", "python": "toolbox.whoami"})
    acme.put("toolset", {"name": "empty", "groups": ["sre"]})

    def why(name, key, toolset=""):
        url = f"/api/v1/t/{acme.slug}/exposure/?member={acme.email(name)}" + (toolset and f"&toolset={toolset}")
        return next(
            (row["available"], row["why"]) for row in acme.api("ana").get(url).json()["results"] if row["key"] == key
        )

    assert why("ben", "rollback") == (True, "In oncall, through the group sre.")
    assert why("dee", "rollback") == (False, "In oncall, which needs the group sre.")
    assert why("ben", "whoami") == (False, "It is a draft: no toolset holds it.")
    assert why("ben", "rollback", "empty") == (False, "They have it in oncall, but this endpoint serves only empty.")


def test_a_stop_ends_what_was_approved_even_if_no_worker_looks_before_it_is_lifted(acme, admin, deploys):
    acme.decide("cho", asked := acme.ask())
    for wanted in ("stop", "start"):
        admin.post("/admin/writes/", {"writes": wanted})
    acme.decide("cho", later := acme.ask())
    run_worker()
    assert (acme.status(asked), acme.status(later), len(deploys.writes)) == ("stale", "succeeded", 1)

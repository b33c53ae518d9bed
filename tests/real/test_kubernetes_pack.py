import json
from base64 import b64encode

import pytest

from tests.real.job import Tap
from tests.real.packs import PackUser, Shop, in_hours, without_hash
from tests.support.host import text
from tests.support.packs import add_pack
from tests.support.upstream import Upstream

APP = {"containers": [{"name": "app", "image": "checkout:v42"}]}


@pytest.fixture
def shop(acme, kubernetes):
    shop = Shop(kubernetes, acme.slug)
    shop.create("configmaps", "checkout", data={"timeout": "5", "old": "x", "kept": "y"})
    return shop


@pytest.fixture
def ben(acme, shop, cluster_access):
    return PackUser(acme, "kubernetes", cluster_access, namespace=shop.namespace, name="checkout")


@pytest.fixture
def kubelet(acme, kubernetes, start, tls):
    """The API server fetches a pod's log from its node, and no real node runs here."""
    kubelet = start(Upstream(tls))
    kubelet.answer = lambda request: (200, b"panic: no cart\n", {"Content-Type": "text/plain"})
    status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
    status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": kubelet.port}}
    kubernetes.post("/api/v1/nodes", json={"metadata": {"name": acme.slug}, "status": status}).raise_for_status()
    return kubelet


def test_every_tool_works_with_only_the_role_in_the_manual(acme, shop, ben, kubelet):
    where, labels = f"{shop.namespace}/checkout", {"labelSelector": "app=checkout"}
    assert shop.namespace in ben.read("list_namespaces")["namespaces"]
    listed = {"name": "checkout", "images": ["checkout:v42"], "replicas": 2, "ready": 0}
    assert ben.read("list_deployments", **labels) == {"deployments": [listed], "continue": None}
    assert [ben.read("get_deployment")[key] for key in ("revision", "change_cause")] == ["2", "Release v42"]

    shop.create("pods", "checkout", {"labels": {"app": "checkout"}}, spec=APP | {"nodeName": acme.slug})
    states = {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled"}},
    }
    shop.patch(
        "pods/checkout/status", {"status": {"containerStatuses": [{"name": "app", "restartCount": 7, **states}]}}
    )
    [pod] = ben.read("list_pods", **labels)["pods"]
    assert (pod["restarts"], pod["waiting"], pod["ready"]) == ([7], ["CrashLoopBackOff"], [False])
    assert [one["lastState"]["terminated"]["reason"] for one in ben.read("get_pod")["containers"]] == ["OOMKilled"]
    assert ben.read("get_pod_logs", tailLines=50, previous=True) == "panic: no cart\n"
    assert kubelet.received[-1].path == f"/containerLogs/{where}/app?previous=true&tailLines=50"
    about = {"kind": "Pod", "name": "checkout", "namespace": shop.namespace}
    for kind in ("Normal", "Warning"):
        shop.create("events", kind.lower(), involvedObject=about, type=kind, reason="BackOff", message=f"A {kind}")
    assert [one["message"] for one in ben.read("list_events", fieldSelector="type=Warning")["events"]] == ["A Warning"]

    data = {"password": b64encode(b"the-password-31").decode()}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"data": data})}
    made = shop.create("secrets", "checkout", {"annotations": applied}, data=data)["metadata"]["creationTimestamp"]
    masked = {"name": "checkout", "type": "Opaque", "created": made, "data": {"password": "[masked]"}}
    assert ben.read("get_secret") == masked

    revisions = ben.read("list_revisions", **labels)["revisions"]
    assert [(one["revision"], one["images"]) for one in revisions] == [("1", ["checkout:v41"]), ("2", ["checkout:v42"])]
    template = without_hash(ben.read("get_revision", name=revisions[0]["name"])["template"])
    effect = f"Replace the pod template of deployment {where} with one that runs checkout:v41"
    ben.approved("rollback_deployment", effect, template=template, **ben.version("get_deployment"))
    assert shop.get("deployments/checkout")["spec"]["template"] == shop.good_template

    def report_status():
        shop.patch("deployments/checkout/status", {"status": {"replicas": 2}})

    effect = f"Set the number of pods of deployment {where} to 5"
    ben.approved("scale_deployment", effect, report_status, replicas=5, **ben.version("get_deployment"))
    ben.approved("restart_deployment", f"Restart all pods of deployment {where}", restarted_at=(now := in_hours(0)))
    spec = shop.get("deployments/checkout")["spec"]
    assert (spec["replicas"], spec["template"]["spec"]) == (5, shop.good_template["spec"])
    assert spec["template"]["metadata"]["annotations"] == {"kubectl.kubernetes.io/restartedAt": now}
    assert shop.get("deployments/checkout")["metadata"]["annotations"] == {
        "deployment.kubernetes.io/revision": "2",
        **{f"signalbox/last-{write}-by": acme.email("ben") for write in ("rollback", "restart")},
    }

    effect, change = f"In ConfigMap {where}, set timeout, remove old", {"timeout": "9", "old": None}
    ben.approved("update_config_map", effect, data=change, **ben.version("get_config_map"))
    assert ben.read("get_config_map")["data"] == {"timeout": "9", "kept": "y"}
    ben.approved("delete_pod", f"Delete pod {where}", **ben.version("get_pod"))
    assert "deletionTimestamp" in shop.get("pods/checkout")["metadata"]
    assert ben.unused == set()


@pytest.mark.parametrize("at_the_last_moment", [False, True])
def test_a_colleagues_change_makes_each_write_stale(acme, kubernetes, shop, ben, start, at_the_last_moment):
    if tap := start(Tap(kubernetes)) if at_the_last_moment else None:
        acme.put("connection", {"name": "kubernetes", "url": tap.url})

    def release():
        shop.patch("deployments/checkout", {"spec": {"template": {"metadata": {"annotations": {"build": tool}}}}})

    for tool, arguments in {
        "rollback_deployment": {"template": shop.good_template},
        "scale_deployment": {"replicas": 5},
        "restart_deployment": {"restarted_at": in_hours(0)},
    }.items():
        assert ben.status_after(release, tool, tap, **arguments, **ben.version("get_deployment")) == "stale"
    # Two for the set-up, and the colleague's three.
    assert shop.get("deployments/checkout")["metadata"]["generation"] == 5

    def edit():
        shop.patch("configmaps/checkout", {"data": {"timeout": "7"}})

    status = ben.status_after(edit, "update_config_map", tap, data={"timeout": "9"}, **ben.version("get_config_map"))
    assert (status, shop.get("configmaps/checkout")["data"]["timeout"]) == ("stale", "7")

    def replace():
        kubernetes.delete(shop.url("pods/checkout")).raise_for_status()
        shop.create("pods", "checkout", spec=APP)

    shop.create("pods", "checkout", spec=APP)
    status = ben.status_after(replace, "delete_pod", tap, **ben.version("get_pod"))
    assert (status, shop.get("pods/checkout")["kind"]) == ("stale", "Pod")


def test_a_long_list_is_read_page_by_page(shop, ben):
    for number in range(101):
        shop.create("events", f"e{number}", involvedObject={"namespace": shop.namespace}, message=str(number))
    first = ben.read("list_events")
    last = ben.read("list_events", **{"continue": first["continue"]})
    assert (len({one["message"] for one in first["events"] + last["events"]}), last["continue"]) == (101, None)


@pytest.mark.parametrize(("left_out", "words"), [("ca", "certificate"), ("client_certificate", "HTTP 403")])
def test_the_cluster_needs_both_its_authority_and_the_client_certificate(acme, cluster_access, left_out, words):
    add_pack(acme, "kubernetes", {key: value for key, value in cluster_access.items() if key != left_out})
    result = acme.host().call("kubernetes_list_namespaces")
    assert (result["isError"], words in text(result)) == (True, True), text(result)


def test_a_plan_changes_one_deployment_three_times_and_its_preview_changes_nothing(shop, ben):
    seen, before = ben.version("get_deployment"), shop.get("deployments/checkout")["metadata"]["generation"]
    page = ben.approved_plan(
        ("scale_deployment", {"replicas": 5} | seen),
        ("rollback_deployment", {"template": shop.good_template} | seen),
        ("scale_deployment", {"replicas": 3} | seen),
    )
    assert all(
        words in page
        for words in ("- 2+ 5", "- 5+ 3", "Preview, from kubernetes_try_rollback", '"restartPolicy": "Always"')
    )
    assert "The preview failed" not in page
    now = shop.get("deployments/checkout")
    assert (now["spec"]["replicas"], now["metadata"]["generation"]) == (3, before + 3)

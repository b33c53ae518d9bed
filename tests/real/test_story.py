"""The running story on real systems, from packs alone, with the commands, a server process and the official client."""

import asyncio
import json
import secrets

from mcp import Client
from mcp.client.oauth import BearerAuth

from tests.real.packs import Shop, in_hours, without_hash
from tests.support.processes import Server, signalbox
from tests.support.world import World

PEOPLE = """
format: 1
tenant: {slug: SLUG, private_networks: [127.0.0.0/8]}
members:
  - {email: ben@SLUG.example, groups: [sre]}
  - {email: cho@SLUG.example, roles: [approver]}
"""


def add_packs(world, folder, alertmanager, cluster):
    identity = cluster["client_certificate"]
    files = {"ca": cluster["ca"], "certificate": identity["certificate"], "key": identity["secret"]}
    for name, pem in files.items():
        (folder / name).write_text(pem)
    for pack, options in {
        "alertmanager": [f"--url={alertmanager.base_url}"],
        "kubernetes": [f"--url={cluster['url']}", *(f"--{name}={folder / name}" for name in files)],
    }.items():
        (folder / "pack.yaml").write_text(
            signalbox("pack", pack, "--tenant", world.slug, "--group=sre", *options).stdout
        )
        signalbox("apply", folder / "pack.yaml")


def test_an_alert_leads_to_a_silence_and_an_approved_rollback(
    deploys, alertmanager, kubernetes, cluster_access, tmp_path
):
    world = World(deploys, PEOPLE)
    shop = Shop(kubernetes, world.slug)
    labels = {"alertname": "CheckoutErrors", "namespace": shop.namespace, "deployment": "checkout"}
    alertmanager.post("/api/v2/alerts", json=[{"labels": labels}]).raise_for_status()
    add_packs(world, tmp_path, alertmanager, cluster_access)

    async def play(host):
        async def read(tool, **arguments):
            result = await host.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        async def with_approval(tool, shown, **arguments):
            arguments["operation_key"] = secrets.token_hex(8)
            asked = (await host.call_tool(tool, arguments)).meta["signalbox/operation"]
            assert asked["status"] == "pending_approval"
            page = await asyncio.to_thread(lambda: world.browser("cho").get(world.page(asked["id"])).text)
            assert all(words in page for words in shown)
            await asyncio.to_thread(world.decide, "cho", asked["id"])
            await read("operation_status", id=asked["id"], wait_seconds=45)
            # As after a lost reply.
            assert (await host.call_tool(tool, arguments)).meta["signalbox/operation"]["replayed"]
            return asked["id"]

        ours = {"filter": [f'namespace="{shop.namespace}"']}
        [alert] = (await read("alertmanager_list_alerts", **ours))["result"]
        namespace = {"namespace": alert["labels"]["namespace"]}
        where = namespace | {"name": alert["labels"]["deployment"]}
        deployment = await read("kubernetes_get_deployment", **where)
        assert deployment["containers"] == [{"name": "app", "image": "checkout:v42"}]
        runbook = await host.read_resource("runbook://kubernetes/failing-deployment")
        assert "kubernetes_rollback_deployment" in runbook.contents[0].text

        matchers = [{"name": name, "value": value, "isRegex": False} for name, value in alert["labels"].items()]
        silence = {"matchers": matchers, "startsAt": in_hours(0), "endsAt": in_hours(1), "comment": "Rolling back"}
        await with_approval("alertmanager_create_silence", ["CheckoutErrors", "An alert is firing"], **silence)
        assert await read("alertmanager_list_alerts", **ours) == {"result": []}

        selector = ",".join(map("=".join, deployment["selector"]["matchLabels"].items()))
        revisions = (await read("kubernetes_list_revisions", **namespace, labelSelector=selector))["revisions"]
        [before] = [one for one in revisions if int(one["revision"]) == int(deployment["revision"]) - 1]
        template = without_hash((await read("kubernetes_get_revision", **namespace, name=before["name"]))["template"])
        rollback = where | {"template": template, "object_version": deployment["object_version"]}
        shown = ["checkout:v41", "checkout:v42", "A Kubernetes deployment is failing"]
        return await with_approval("kubernetes_rollback_deployment", shown, **rollback)

    async def connect(url, token):
        async with Client(f"{url}/t/{world.slug}/mcp", auth=BearerAuth(token)) as host:
            return await play(host)

    with Server() as server:
        rollback = asyncio.run(connect(server.ready().url, world.token("ben")))

    stored = shop.get("deployments/checkout")
    assert (stored["spec"]["template"], stored["metadata"]["generation"]) == (shop.good_template, 3)
    assert stored["metadata"]["annotations"]["signalbox/last-rollback-by"] == world.email("ben")
    silences = alertmanager.get("/api/v2/silences", params={"filter": f'namespace="{shop.namespace}"'}).json()
    assert [silence["createdBy"] for silence in silences] == [world.email("ben")]
    receipt = json.loads(signalbox("audit", "receipt", "--tenant", world.slug, rollback).stdout)
    assert [decision["by"] for decision in receipt["decisions"]] == [world.email("cho")]

"""What holds for packs without their services. tests/real runs each tool against the real one."""

import re

import pytest
import trustme
from django.core.management import CommandError

from catalog.compiled import compatibility
from catalog.compiled.snapshots import catalog_for
from catalog.formats import yamltext
from catalog.imports.packs import loader
from foundation.problems import Invalid, Refused
from gateway.calls.previews import dry_run
from tests.support.host import text
from tests.support.packs import add_pack, apply_as_admin
from tests.support.processes import alone, run_here, signalbox

pytestmark = pytest.mark.once
PACKS = ["alertmanager", "gitea", "kubernetes"]
URL = {"url": "https://service.example"}


def catalog_of(world):
    with world.scope():
        return catalog_for(world.actor("ben"))


def test_the_command_needs_no_installation_and_its_placeholders_cannot_be_applied(acme, tmp_path):
    assert [line.split()[0] for line in run_here("pack").splitlines()] == PACKS
    printed = signalbox("pack", "alertmanager", **alone(tmp_path / "none"))
    assert re.findall(r"__\w+__", printed.stdout) == re.findall(r"__\w+__", printed.stderr) == ["__TENANT__", "__URL__"]
    assert not (tmp_path / "none").exists()
    source = printed.stdout
    for placeholder, value, place in (("__TENANT__", acme.slug, "tenant.slug"), ("__URL__", URL["url"], r"\.url")):
        with pytest.raises(Invalid, match=place):
            apply_as_admin(acme, source)
        source = source.replace(placeholder, value)
    assert {change.action for change in apply_as_admin(acme, source)} == {"created"}
    assert acme.document("tenant", acme.slug)["name"] == f"{acme.slug} Ltd"
    assert not [name for name in acme.host().tools() if name.startswith("alertmanager")]


def test_the_options_fill_in_the_connection_and_the_groups(tmp_path):
    for name in ("token", "ca", "certificate", "key"):
        (tmp_path / name).write_text(f"the {name}\n")
    files = [f"--{name}={tmp_path / name}" for name in ("ca", "certificate", "key")]
    options = ["--url=https://a.example", "--group=sre", "--group=dev", f"--token-file={tmp_path}/token", *files]
    bundle = yamltext.load(run_here("pack", "alertmanager", *options))
    assert bundle["toolsets"][0]["groups"] == ["sre", "dev"]
    assert bundle["connections"][0] == {
        "name": "alertmanager",
        "url": "https://a.example",
        "auth": {"type": "bearer", "secret": "the token"},
        "ca": "the ca",
        "client_certificate": {"certificate": "the certificate", "secret": "the key"},
    }
    bundle = yamltext.load(run_here("pack", "alertmanager", "--username=ops", "--token-env=PASSWORD"))
    assert bundle["connections"][0]["auth"] == {"type": "basic", "username": "ops", "secret_env": "PASSWORD"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["../loader"], "The packs are: alertmanager, gitea, kubernetes"),
        (["gitea", "--name=Not valid"], "lower-case letters"),
        (["gitea", "--username=ops"], "needs its password"),
        (["gitea", f"--certificate={__file__}"], "both the certificate and its key"),
        (["gitea", "--token-file=/no/such/file"], "/no/such/file: No such file"),
        (["gitea", "--update", "--url=https://a.example"], "does not take --url"),
    ],
)
def test_a_mistake_in_the_options_is_named(arguments, words):
    with pytest.raises(CommandError, match=words):
        run_here("pack", *arguments)


def test_all_packs_fit_in_one_tenant_and_suit_every_host(acme):
    for name in PACKS:
        add_pack(acme, name, URL)
    tools, host = catalog_of(acme).tools, acme.host()
    for pack in map(loader.load, PACKS):
        names = {tool["name"] for tool in pack.contents["tools"]}
        dry_runs = {tool["name"] for tool in pack.contents["tools"] if "dryRun=All" in tool["http"]["path"]}
        assert names - set(host.tools()) == dry_runs
        # Each tool that a text mentions exists.
        [prompt], [runbook] = pack.contents["prompts"], pack.contents["runbooks"]
        assert set(re.findall(rf"{pack.name}_\w+", str(pack.contents))) == names | {prompt["name"]}
        given = {argument["name"]: "checkout" for argument in prompt["arguments"]}
        assert "checkout" in str(host.rpc("prompts/get", {"name": prompt["name"], "arguments": given}))
        assert host.rpc("resources/read", {"uri": runbook["uri"]})["contents"][0]["text"] == runbook["text"]
        first = tools[pack.first_tool(pack.name)]
        assert (first.is_write, first.input_schema.get("required")) == (False, None)
        for tool in map(tools.get, names):
            assert list(compatibility.concerns(tool)) == []
            assert len(tool.name.replace(pack.name, "x" * 16)) <= 40
            assert tool.is_write == (tool.row.http["method"] != "GET" and tool.name not in dry_runs)
            assert not tool.is_write or (tool.row.target and tool.row.effect and tool.row.rules)


def test_adding_a_pack_again_keeps_what_an_admin_added(acme, deploys):
    add_pack(acme, "alertmanager", {"url": deploys.url}, groups=())
    acme.edit("connection", "alertmanager", auth={"type": "bearer", "secret": "entered-later"}, timeout="5s")
    acme.edit("toolset", "alertmanager", groups=["sre"])
    acme.edit("tool", "alertmanager_list_alerts", rules=[{"then": "deny"}])
    assert add_pack(acme, "alertmanager", {"url": f"{deploys.url}/"}, groups=()) == []
    assert add_pack(acme, "alertmanager", {"url": f"{deploys.url}/api/v2/"}, groups=()) == []
    assert "denies" in text(acme.host().call("alertmanager_list_alerts"))
    acme.host().call("alertmanager_get_status")
    assert deploys.received[-1].headers["Authorization"] == "Bearer entered-later"


def test_an_update_replaces_edits_and_leaves_the_connection_and_the_groups(acme):
    add_pack(acme, "alertmanager", URL | {"ca": trustme.CA().cert_pem.bytes().decode()}, name="eu")
    acme.edit("tool", "eu_expire_silence", rules=[{"then": "allow"}])
    with pytest.raises(Invalid, match="already has a different tool 'eu_expire_silence'"):
        add_pack(acme, "alertmanager", URL, name="eu")
    changes = apply_as_admin(acme, run_here("pack", "alertmanager", "--update", "--name=eu", f"--tenant={acme.slug}"))
    assert list(map(str, changes)) == ["updated tool eu_expire_silence"]


@pytest.mark.parametrize("pack", PACKS)
def test_another_name_changes_every_name_and_no_request(pack):
    own, renamed = (loader.load(pack).bundle("acme", URL, name=name) for name in ("", "second"))
    assert not re.search(rf"{pack}_|'{pack}['/]|//{pack}", str(renamed))
    assert [(tool["http"], tool.get("rules")) for tool in own["tools"]] == [
        (tool["http"], tool.get("rules")) for tool in renamed["tools"]
    ]


def test_the_rules_deny_what_is_plainly_dangerous(acme):
    for name in PACKS:
        add_pack(acme, name, URL)
    tools, ben = catalog_of(acme).tools, acme.actor("ben")

    def verdict(tool, usual, **changes):
        with acme.scope():
            found = dry_run(tools[tool], usual | changes, ben).verdict
        assert not found.error
        return found.then

    where, app = {"namespace": "shop", "name": "checkout"}, {"name": "app", "image": "app:v1"}
    assert [verdict("kubernetes_scale_deployment", where, replicas=n) for n in (0, 1)] == ["deny", "approve"]
    assert verdict("kubernetes_delete_pod", where, namespace="kube-system") == "deny"
    privileged = [app | {"securityContext": {"privileged": True}}]
    for spec, expected in [
        ({}, "approve"),
        ({"hostPID": False, "volumes": [{"emptyDir": {}}], "initContainers": [app]}, "approve"),
        ({"hostNetwork": True}, "deny"),
        ({"volumes": [{"hostPath": {"path": "/"}}]}, "deny"),
        ({"containers": privileged}, "deny"),
        ({"initContainers": privileged}, "deny"),
        ({"containers": [app | {"securityContext": {"capabilities": {"add": ["NET_BIND_SERVICE"]}}}]}, "approve"),
        ({"initContainers": [app | {"securityContext": {"capabilities": {"add": ["sys_admin"]}}}]}, "deny"),
    ]:
        template = {"metadata": {"labels": {}}, "spec": {"containers": [app]} | spec}
        assert verdict("kubernetes_rollback_deployment", where, template=template) == expected, spec

    exact = {"name": "service", "value": "checkout", "isRegex": False}
    silence = {
        "matchers": [exact],
        "startsAt": "2030-01-01T00:00:00Z",
        "endsAt": "2030-01-08T00:00:00Z",
        "comment": "x",
    }
    assert verdict("alertmanager_create_silence", silence) == "approve"
    assert verdict("alertmanager_create_silence", silence, endsAt="2030-01-08T00:00:00-01:00") == "deny"
    for loose in ({"isRegex": True}, {"isEqual": False}, {"value": ""}):
        assert verdict("alertmanager_create_silence", silence, matchers=[exact | loose]) == "deny"

    edit = {"owner": "ops", "repo": "shop", "branch": "signalbox/fix", "content": "YQ==", "message": "Fix"}
    assert verdict("gitea_update_file", edit, path="docs/gitea.md") == "approve"
    for path in (
        ".gitea/workflows/a.yaml",
        ".GitHub/workflows/a.yaml",
        "docs/CODEOWNERS",
        ".drone.yml",
        ".woodpecker/a",
    ):
        assert verdict("gitea_update_file", edit, path=path) == "deny", path


def test_targets_and_effects_do_not_mislead_the_approver(acme):
    for name in ("alertmanager", "kubernetes"):
        add_pack(acme, name, URL)
    tools, ben = catalog_of(acme).tools, acme.actor("ben")

    def preview(tool, **arguments):
        with acme.scope():
            return dry_run(tools[tool], arguments, ben)

    def silence(**alert):
        matchers = [{"name": "severity", "value": "critical"}, {"name": "alertname", "value": "Slow"} | alert]
        period = {"startsAt": "2030-01-01T00:00:00Z", "endsAt": "2030-01-02T00:00:00Z", "comment": "x"}
        return preview("alertmanager_create_silence", matchers=[{"isRegex": False} | m for m in matchers], **period)

    assert silence().target == "alertmanager/silence/Slow"
    assert silence(isEqual=False).target == silence(isRegex=True).target == "alertmanager/silence"
    with pytest.raises(Refused, match="value"):
        silence(isRegex=True, value='Slow" service="checkout" pod=~"|.*')

    def rollback(**spec):
        spec["containers"] = [{"name": "app", "image": "app:v1"}]
        template = {"metadata": {"labels": {}}, "spec": spec}
        return preview("kubernetes_rollback_deployment", namespace="shop", name="checkout", template=template).effect

    assert rollback().endswith("one that runs app:v1")
    assert rollback(initContainers=[{"name": "setup", "image": "other:1"}], serviceAccountName="admin").endswith(
        "one that runs app:v1, after other:1, as the service account admin"
    )

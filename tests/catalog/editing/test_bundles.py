import codecs
import json

import pytest

from catalog.editing import bundles
from catalog.editing.kinds.base import OPERATOR, Author
from catalog.formats import yamltext
from catalog.models import Version
from connectors.models import Connection
from foundation.problems import Invalid, Refused
from tenants.models import Tenant
from tests.support.world import new_slug

ADMIN = Author("ana", "console")


def export(world, by=OPERATOR):
    with world.scope():
        return bundles.export(by=by)


def upload(world, bundle, **options):
    with world.scope():
        return bundles.apply(bundle if isinstance(bundle, str) else json.dumps(bundle), by=ADMIN, **options)


def test_applying_a_bundle_or_its_export_again_changes_nothing(acme):
    assert bundles.apply(acme.bundle, by=OPERATOR) == []
    assert bundles.apply(export(acme), by=OPERATOR, prune=True) == []
    assert upload(acme, export(acme, ADMIN), prune=True) == []


def test_an_export_makes_the_same_tenant_elsewhere_without_its_secrets(acme):
    copy = new_slug()
    bundles.apply(export(acme).replace(acme.slug, copy), by=OPERATOR)
    original, acme.slug = export(acme), copy
    assert export(acme).replace(copy, "") == original.replace(yamltext.load(original)["tenant"]["slug"], "")
    assert "upstream-secret" not in original


def test_each_edit_makes_a_version_and_an_event_with_before_and_after(acme):
    changes = bundles.apply(acme.bundle.replace("title: Checkout", "title: Till"), by=OPERATOR)
    assert list(map(str, changes)) == ["updated runbook runbook://checkout"]
    data = acme.events("runbook.updated")[0].data
    assert (data["before"]["title"], data["after"]["title"], data["version"]) == ("Checkout", "Till", 2)
    with acme.scope():
        assert [v.document["title"] for v in Version.objects.filter(kind="runbook").order_by("number")] == [
            "Checkout",
            "Till",
        ]


def test_version_numbers_go_on_after_a_deletion(acme):
    document = acme.document("prompt", "incident_review")
    acme.remove("prompt", "incident_review")
    assert acme.put("prompt", document).version == 3
    assert "prompts" not in acme.document("toolset", "oncall")


def test_a_dry_run_lists_the_changes_and_makes_none(acme):
    slug = new_slug()
    changes = bundles.apply(acme.bundle.replace(acme.slug, slug), by=OPERATOR, dry_run=True)
    assert "created tool rollback" in map(str, changes)
    assert not Tenant.objects.filter(slug=slug).exists()


def test_only_prune_deletes_what_is_not_listed(acme):
    smaller = {
        "format": 1,
        "tenant": {"slug": acme.slug},
        "members": [{"email": acme.email("ana"), "roles": ["admin"]}],
    }
    assert bundles.apply(json.dumps(smaller), by=OPERATOR) == []
    bundles.apply(json.dumps(smaller), by=OPERATOR, prune=True)
    assert yamltext.load(export(acme)) == smaller | {"tenant": {"slug": acme.slug, "name": f"{acme.slug} Ltd"}}


@pytest.mark.parametrize(
    ("old", "new", "place", "words"),
    [
        ("format: 1", "format: 2", "format", "reads format 1"),
        ("toolsets:", "toolset:", "toolset", "not known"),
        ("roles: [auditor]", "roles: [owner]", "members[3].roles[0]", "'admin', 'approver' or 'auditor'"),
        ("email: fay@", "email: ana@", "members[5].email", "listed twice"),
        ("timeout: 5s", "timeout: 5", "connections[0].timeout", "unit"),
        ("[127.0.0.0/8]", "[local]", "tenant.private_networks[0]", "network"),
        ("    sensitive:", "    sensitiv:", "tools[1].sensitiv", "not known"),
        ("sensitive: [ticket_pin]", "sensitive: [pin]", "tools[1].sensitive[0]", "no argument 'pin'"),
        ("/services/{name}/rollback", "/services/{id}/rollback", "tools[1].http.path", "{id}"),
        ("back to {{ release }}", "back to {{ relase }}", "tools[1].effect", "no argument 'relase'"),
        ("args.name ==", "args.nmae ==", "tools[1].rules[0].when", "no argument 'nmae'"),
        ('== "sandbox"', "== 1", "tools[1].rules[0].when", "(string, int)"),
        ("then: allow}", "then: allow, quorum: 2}", "tools[1].rules[0]", "quorum cannot be used"),
        ("{when: 'args.name == \"sandbox\"', then", "{then", "tools[1].rules[1]", "never reached"),
        ("expires: 1h", "expires: 30d", "tools[1].rules[1].expires", "between"),
        ("{tool: get_service", "{tool: nothing", "tools[1].version.tool", "no tool 'nothing'"),
        ("required: [name]}", "required: name}", "tools[0].input_schema.required", "array"),
        (
            "tools: [get_service, rollback]",
            "tools: [get_service, rolback]",
            "toolsets[0].tools[1]",
            "no tool 'rolback'",
        ),
    ],
)
def test_a_mistake_names_its_place_and_line_and_nothing_is_applied(acme, old, new, place, words):
    before = export(acme)
    broken = acme.bundle.replace("title: Checkout", "title: Till").replace(old, new)
    with pytest.raises(Invalid) as error:
        bundles.apply(broken, by=OPERATOR)
    problem = error.value.problems[0]
    assert f": {place}: " in str(problem)
    assert words in problem.message
    assert problem.line - (broken[: broken.rindex(new)].count("\n") + 1) in (0, 1)
    assert export(acme) == before


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"", "not a bundle"),
        (b"format: 1\nformat: 1", "line 2: this is not valid YAML: found duplicate key"),
        (b"format: 1\ntenant:\n\tslug: a", "line 3"),
        ("format: 1\ntenant: {name: Café}".encode("cp1252"), "UTF-8"),
        (b"format: !!python/name:os.system", "not valid YAML"),
        (
            b"a0: &a0 ["
            + b"x" * 900
            + b"]\n"
            + b"".join(b"a%d: &a%d [%s]\n" % (n, n, b"*a%d," % (n - 1) * 9) for n in range(1, 12)),
            "too large",
        ),
    ],
    ids=["empty", "duplicate", "tab", "cp1252", "tag", "aliases"],
)
def test_a_file_that_is_no_bundle_is_refused_with_the_cause(source, words):
    with pytest.raises(Invalid, match=words):
        bundles.apply(source, by=OPERATOR)


def test_windows_files_read_like_clean_ones(acme):
    windows = acme.bundle.replace("\n", "\r\n")
    for source in (codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")):
        assert bundles.apply(source, by=OPERATOR) == []


def test_words_and_dates_stay_text():
    assert yamltext.load("[no, on, 2026-01-01, 12:30]") == ["no", "on", "2026-01-01", "12:30"]


@pytest.mark.parametrize(
    "part",
    [
        {"tenant": {"private_networks": ["10.0.0.0/8"]}},
        {"tenant": {"limits": {"calls_per_minute": 9}}},
        {"tenant": {"python_tools": ["incidents"]}},
        {"tenant": {"suspended": False}},
        {"connections": [{"name": "c", "url": "https://a.example", "auth": {"type": "bearer", "secret_env": "HOME"}}]},
        {"webhooks": [{"name": "w", "format": "slack", "secret_env": "HOME"}]},
    ],
)
def test_an_upload_cannot_use_the_operators_keys(acme, part):
    with pytest.raises(Invalid, match="only the operator"):
        upload(acme, {"format": 1, **part, "tenant": {"slug": acme.slug, **part.get("tenant", {})}})


def test_an_upload_cannot_reach_another_tenant(acme, other):
    with pytest.raises(Invalid, match="but you are in"):
        upload(acme, {"format": 1, "tenant": {"slug": other.slug, "name": "Mine"}})


def test_an_admin_cannot_lock_the_tenant_out_but_can_hand_it_over(acme):
    outline = {"format": 1, "tenant": {"slug": acme.slug}}
    with pytest.raises(Refused, match="last admin"):
        upload(acme, outline, prune=True)
    members = [{"email": acme.email("ana")}, {"email": acme.email("ben"), "roles": ["admin"]}]
    assert len(upload(acme, outline | {"members": members})) == 2


@pytest.mark.parametrize("auth", [{"secret": "upstream-secret-123"}, {"secret_env": "DEPLOYS_TOKEN"}])
def test_a_credential_stays_with_its_origin(acme, auth):
    acme.edit("connection", "deploys", auth={"type": "bearer", **auth})

    def move_to(url):
        connection = {"name": "deploys", "url": url, "auth": {"type": "bearer"}}
        upload(acme, {"format": 1, "tenant": {"slug": acme.slug}, "connections": [connection]})
        with acme.scope():
            return Connection.objects.get().has_secret

    assert move_to(f"{acme.upstream.url}/v2")
    assert not move_to("https://elsewhere.example")


def test_what_is_in_use_cannot_be_deleted(acme):
    for kind, key in (
        ("connection", "deploys"),
        ("tool", "get_service"),
        ("runbook", "runbook://checkout"),
        ("group", "sre"),
    ):
        with pytest.raises(Refused, match="still"):
            acme.remove(kind, key)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("tenant:\n\tslug: a", "line 2: .* a tab"),
        ("format:\u00a01\ntenant: {}", "line 1: .* no-break space"),
        ('{\n// Ours\n"format": 1\n}', "line 2: .* a comment starts with #"),
        ("```yaml\nformat: 1\n```", "line 1: .* Markdown fence"),
    ],
)
def test_a_common_slip_is_named(source, words):
    with pytest.raises(Invalid, match=words):
        yamltext.load(source.encode())

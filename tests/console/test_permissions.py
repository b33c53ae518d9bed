"""Every view, action, WebSocket and API route, as each role, as another tenant's admin and anonymously.

A new route or action fails here until it has an entry.
"""

import re
from uuid import uuid4

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve, reverse
from websockets.exceptions import InvalidStatus

from approvals.models import Approval
from catalog.editing import uploads
from catalog.editing.kinds import SECTIONS
from catalog.editing.kinds.base import Author
from catalog.models import EditJob, ImportPreview, Upload
from console.routing import websockets
from tenants.models import Tenant
from tests.support.host import http
from tests.support.processes import run_here
from tests.support.sockets import socket_of
from tests.support.world import KINDS, run_worker

PEOPLE = {"ana": "admin", "cho": "approver", "dee": "auditor", "ben": "requester"}
ADMIN, REVIEWERS, ROLES, MEMBERS = {"ana"}, {"ana", "dee"}, {"ana", "cho", "dee"}, set(PEOPLE)
CURATED = "|".join(kind.model._meta.model_name for kind in KINDS.values())
# The first pattern that fits a route's name says who may open it.
ACCESS = {
    rf"admin:\w+_({CURATED})_(changelist|add|change|delete|history|impact)": ADMIN,
    r"admin:(catalog_(tool|runbook|prompt)_preview|catalog_tool_try|connectors_connection_(test|oauth))": ADMIN,
    r"import_(source|preview|markdown)|bundle|bundle_download|upload|exposure|view_as|switch_writes|held_tools": ADMIN,
    r"packs|edits|job|provisioning": ADMIN,
    r"operator(_add|_tenant)?": set(),
    r"connect": {"ben"},
    r"inbox|inbox_socket": ROLES,
    r"request_socket": MEMBERS,
    r"change|api:changes-(list|detail)": REVIEWERS,
    r"connect_callback|connect_host": MEMBERS,
    r"admin:(access_client_(changelist|add)|approvals_notification_changelist)": ADMIN,
    r"admin:audit_event_(changelist|change|export|csv|key)|receipt|verify|checkpoint": REVIEWERS,
    r"api:(audit-(list|export|csv|verify|key)|receipt)": REVIEWERS,
    r"timeline|reach|unused|evidence|api:(audit-(evidence|reach|unused)|(operation|event)-result)": REVIEWERS,
    r"passkeys|passkey_options|signing_options": MEMBERS,
    r"admin:approvals_approval_(changelist|csv)|api:approvals-(list|detail|csv)": ROLES,
    r"admin:(index|app_list|jsi18n|login|logout|password_change)": MEMBERS,
    r"admin:(gateway_operation_changelist|access_authorization_(changelist|token|service))": MEMBERS,
    r"operation|api:operations-(list|detail)": MEMBERS,
    rf"api:({'|'.join(kind.section for kind in SECTIONS)})-(list|detail)": ADMIN,
    r"api:(settings|bundle|exposure|connections-test|history-list)": ADMIN,
    r"action:catalog_((tool|runbook|prompt):(publish|withdraw)|tool:(stop|start))": ADMIN,
    r"action:(catalog_(tool|runbook|prompt)|tenants_member):delete_selected": ADMIN,
    r"action:(tenants_member:send_invitation|access_client:(block|allow|remove))": ADMIN,
    # Of their own hosts.
    r"action:access_authorization:revoke": MEMBERS,
}
BODY = {"data": {}, "content_type": "application/scim+json"}
PUBLIC = {"openapi", "upstream_client", "first_run"}
ONLY_POST = r".*_impact|.*_preview$(?<!import_preview)|api:audit-verify|api:connections-test|.*_options"


def routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix)
        elif pattern.name:
            yield prefix + pattern.name, list(pattern.pattern.regex.groupindex)
        else:
            assert pattern.callback.__name__ in ("catch_all_view", "_refuse")


ROUTES = dict(routes(get_resolver("console.urls").url_patterns))
# With those that Django adds by itself.
ACTIONS = [
    (model._meta, name)
    for model, owner in admin.site._registry.items()
    if owner.actions is not None
    for name in (*owner.actions, *(dict(admin.site.actions) if "delete" in owner.views else ()))
]
# These change no curated row, so they leave an event but need no new revision.
NOT_CURATING = r"send_invitation|revoke|remove|api:(audit-verify|connections-test|changes-detail)"


def who_may(name):
    expected = next((who for pattern, who in ACCESS.items() if re.fullmatch(pattern, name)), None)
    assert expected is not None, f"{name} has no entry"
    return expected


def url_for(world, name, asked):
    with world.scope():
        rows = {kind.model._meta.model_name: kind.rows().first() for kind in KINDS.values()}
        keys = {kind.section: kind.key_of(kind.rows().first()) for kind in SECTIONS}
        rows["import"] = ImportPreview.objects.get() if name == "import_preview" else rows["connection"]
        rows["upload"] = Upload.objects.get()
        job = EditJob.objects.filter(task="none").get().pk
        change = Approval.objects.get(subject_type="change").pk
    rows["event"] = world.events()[0]
    values = {
        "tenant": lambda: world.slug,
        "name": lambda: "own",
        "member_id": lambda: world.actor("ben").member_id,
        "app_label": lambda: "catalog",
        "object_id": lambda: rows[name.split("_")[-2:][0]].pk,
        "key": lambda: keys[name[4:].partition("-")[0]],
        **dict.fromkeys(("pk", "operation_id"), lambda: change if "changes" in name else asked),
        "change_id": lambda: change,
        "job_id": lambda: job,
        "slug": lambda: world.slug,
        "seq": lambda: world.events("operation.finished")[0].seq,
    }
    parameters = [*ROUTES[name], *(["tenant"] if name.startswith("api:") else [])]
    query = {"api:exposure": f"?member={world.email('ben')}", "api:history-list": "?kind=tool&key=rollback"}
    query["api:audit-evidence"] = "?since=2020-01-01"
    return reverse(name, kwargs={parameter: values[parameter]() for parameter in parameters}) + query.get(name, "")


def marks(world):
    """How many events there are, the revision, and all that is curated."""
    with world.scope():
        documents = [[kind.document(row) for row in kind.rows()] for kind in KINDS.values()]
    return len(world.events()), Tenant.objects.get(slug=world.slug).revision, documents


def is_accounted_for(name, before, after):
    """Whether anything changed. If so, it must have left an event and, if it is curated, a new revision."""
    has_event, has_moved, is_edited = (one != other for one, other in zip(before, after, strict=True))
    assert has_moved == is_edited == (has_event and not re.fullmatch(NOT_CURATING, name)), name
    return has_event


@pytest.fixture
def asked(acme):
    acme.put("webhook", {"name": "chat", "format": "slack"})
    acme.put("service_account", {"name": "bot", "owner": acme.email("cho")})
    acme.put("identity_provider", {"name": "corp", "issuer": "https://login.example", "client_id": "a"})
    acme.put("policy", {"name": "all", "rules": [{"then": "approve"}]})
    acme.put("member", {"email": acme.email("gil"), "roles": ["admin"]})
    acme.send("ana", "patch", "settings/", {"review_changes": False})
    acme.remove("member", acme.email("gil"))
    own = acme.put("connection", {"name": "own", "url": acme.upstream.url, "auth": {"type": "user_key"}})
    with acme.scope():
        EditJob.objects.create(id=uuid4(), author=acme.user("ana"), task="none", given={}, onward="/admin/")
        ImportPreview.objects.create(connection=own, steps=[])
        source = f"{{format: 1, tenant: {{slug: {acme.slug}}}, groups: [name: new]}}"
        uploads.stage(source, prune=False, by=Author(acme.email("ana"), "console"))
    operation_id = acme.ask()
    acme.decide("cho", operation_id)
    run_worker()
    return operation_id


def test_each_route_opens_for_its_roles_and_for_nobody_else(acme, other, asked):
    doors = {name: {False: acme.browser(name), True: acme.api(name)} for name in PEOPLE}
    outsider, anonymous = {False: other.browser("ana"), True: other.api("ana")}, Client(SERVER_NAME="127.0.0.1")
    for route in (route for route in ROUTES if route not in PUBLIC):
        expected, url, is_api = who_may(route), url_for(acme, route, asked), route.startswith("api:")
        opening = "post" if re.fullmatch(ONLY_POST, route) else "get"

        statuses = {name: getattr(doors[name][is_api], opening)(url).status_code for name in PEOPLE}
        # Without a passkey these get as far as saying so.
        is_ceremony = route.endswith("_options")
        assert {name for name, status in statuses.items() if status < 400 or status == 409} == expected, (
            route,
            statuses,
        )
        assert set(statuses.values()) <= {200, 302, 403, *[409] * is_ceremony}, (route, statuses)
        for method in ("post", "put", "patch", "delete"):
            for name in MEMBERS - expected:
                assert getattr(doors[name][is_api], method)(url, {"post": "yes"}).status_code in (403, 405), route

        for method in (anonymous.get, anonymous.post):
            response = method(url)
            assert response.status_code == 401 if is_api else response.url.startswith("/accounts/login/"), route

        response = getattr(outsider[is_api], opening)(url, follow=True)
        assert response.status_code < 500
        assert response.streaming or f"{acme.slug}.example" not in response.text, route
        if route.startswith("operator"):
            assert response.status_code == 403
        elif set(ROUTES[route]) - {"app_label"} or is_api:
            assert response.status_code in (401, 404) or response.redirect_chain, route
            assert outsider[is_api].post(url, {"post": "yes"}).status_code in (302, 401, 404), route
    deletions = [event for event in acme.events(action__endswith=".deleted") if event.actor != "operator"]
    assert deletions == acme.events(actor=other.email("ana")) == []


def test_an_operator_opens_the_operators_routes_and_no_other(acme, asked):
    run_here("user", "operator", acme.email("op"))
    operator = acme.browser("op")
    for route in (route for route in ROUTES if route not in PUBLIC):
        response = operator.get(url_for(acme, route, asked), follow=True)
        is_theirs = response.request["PATH_INFO"].startswith("/admin/operator/")
        assert response.status_code == 200 if is_theirs else response.status_code in (401, 404), route
        assert is_theirs or not route.startswith("operator")
        assert not any(content in response.text for content in ("rollback", "deploys", acme.email("cho"))), route


def test_scim_opens_for_its_own_tenants_scim_token_which_opens_nothing_else(acme, other):
    own, foreign = (run_here("token", "--scim", "--tenant", world.slug).strip() for world in (acme, other))
    strangers = [acme.browser("ana"), acme.api("ana"), bearing(foreign), bearing(acme.token("ana")), bearing("")]
    for path in ("Users", "Groups", "Users/.search", ".search", "Schemas", "ResourceTypes", "ServiceProviderConfig"):
        url = f"/scim/v2/t/{acme.slug}/{path}"
        assert (bearing(own).post if "search" in path else bearing(own).get)(url, **BODY).status_code == 200
        for method in ("get", "post", "put", "patch", "delete"):
            assert {getattr(client, method)(url, **BODY).status_code for client in strangers} == {401}
    assert bearing(own).get(f"/api/v1/t/{acme.slug}/members/").status_code == 401
    assert bearing(own).get("/admin/").url.startswith("/accounts/login/")
    assert http.post(acme.host().url, headers={"Authorization": f"Bearer {own}"}, json={}).status_code == 401


def bearing(token):
    return Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize(("model", "action"), ACTIONS, ids=str)
def test_each_action_works_for_its_roles_and_for_nobody_else(acme, other, model, action):
    label = f"{model.app_label}_{model.model_name}"
    expected, url = who_may(f"action:{label}:{action}"), reverse(f"admin:{label}_changelist")
    acme.put("toolset", {"name": "spare"})
    acme.browser("ana").post("/admin/access/client/add/", {"name": "App", "redirect_uris": "https://a.example/cb"})
    if action == "delete_selected":
        acme.put("runbook", {"uri": "runbook://spare", "text": "Spare"})
        acme.put("member", {"email": acme.email("zed")})
    if action in ("start", "allow"):
        with acme.scope():
            blocked = (
                list(model.model.objects.filter(home=acme.slug).values_list("client_id", flat=True))
                if action == "allow"
                else []
            )
        acme.edit("tenant", acme.slug, stopped_tools=["rollback"], blocked_clients=blocked)

    def changes_anything(client):
        for name in PEOPLE:
            acme.token(name)
        with acme.scope():
            rows = model.model.objects.filter(**{"home": acme.slug} if label == "access_client" else {})
            picked = list(rows.order_by("pk").values_list("pk", flat=True))
        before = marks(acme)
        toolset = "spare" if action == "publish" else ""
        picked = picked[-1:] if action == "delete_selected" else picked
        form = {"action": action, "_selected_action": picked, "toolset": toolset}
        response = client.post(
            url, form | ({"post": "yes"} if action in ("delete_selected", "remove") else {"index": 0})
        )
        assert response.status_code in (302, 403)
        return is_accounted_for(action, before, marks(acme))

    strangers = [Client(SERVER_NAME="127.0.0.1"), other.browser("ana"), *map(acme.browser, MEMBERS - expected)]
    assert not any(map(changes_anything, strangers))
    assert all(changes_anything(acme.browser(name)) for name in expected)


def changing_requests(world):
    """For each API route that takes more than GET, a request of each method that really changes something."""
    items = {
        "groups": ({"name": "spare"}, None),
        "members": ({"email": world.email("zed")}, {"roles": ["auditor"]}),
        "service_accounts": ({"name": "spare", "owner": world.email("cho")}, {"roles": ["auditor"]}),
        "identity_providers": (
            {"name": "spare", "issuer": "https://a.example", "client_id": "a"},
            {"scopes": "openid"},
        ),
        "connections": ({"name": "spare", "url": world.upstream.url}, {"timeout": "1s"}),
        "webhooks": ({"name": "spare", "url": "https://a.example"}, {"url": "https://b.example"}),
        "runbooks": ({"uri": "runbook://spare", "text": "a"}, {"text": "b"}),
        "tools": ({"name": "spare", "python": "toolbox.whoami"}, {"title": "b"}),
        "prompts": ({"name": "spare", "template": "a"}, {"template": "b"}),
        "toolsets": ({"name": "spare"}, {"search": True}),
        "policies": ({"name": "spare", "rules": [{"then": "deny"}]}, {"description": "b"}),
    }
    for section, (document, change) in items.items():
        path = f"{section}/{next(iter(document.values()))}/"
        yield f"api:{section}-list", "post", f"{section}/", document
        # A group has nothing but its name.
        yield from [
            (f"api:{section}-detail", "patch", path, change),
            (f"api:{section}-detail", "put", path, document),
        ] * bool(change)
        yield f"api:{section}-detail", "delete", path, {}
    yield "api:changes-detail", "delete", f"changes/{world.events('approval.requested')[0].operation}/", {}
    yield "api:settings", "patch", "settings/", {"writes_stopped": True}
    yield "api:bundle", "post", "bundle/", {"format": 1, "tenant": {"slug": world.slug, "name": "Renamed"}}
    yield "api:history-list", "post", "history/", {"kind": "tool", "key": "spare", "number": 1}
    yield "api:connections-test", "post", "connections/deploys/test/", {}
    yield "api:audit-verify", "post", "audit/verify/", {}


def test_each_api_method_that_changes_something_leaves_an_event_and_moves_the_revision(acme, asked):
    api, tried = acme.api("ana"), {("api:groups-detail", "put"), ("api:groups-detail", "patch")}
    for route, method, path, body in changing_requests(acme):
        before = marks(acme)
        response = getattr(api, method)(f"/api/v1/t/{acme.slug}/{path}", body, content_type="application/json")
        assert response.status_code < 300, (path, response.text)
        assert is_accounted_for(route, before, marks(acme)), route
        tried.add((route, method))
    for route in (route for route in ROUTES if route.startswith("api:")):
        methods = resolve(url_for(acme, route, asked).partition("?")[0]).func.actions.keys() - {"get", "head"}
        assert {(route, method) for method in methods} <= tried


@pytest.mark.parametrize("route", [name for name, _ in routes(websockets)])
def test_each_websocket_opens_for_its_roles_and_for_nobody_else(acme, other, route):
    path = "/" + str(next(p for p in websockets if p.name == route).pattern).replace("<slug:tenant>", acme.slug)
    path = path.replace("<uuid:key>", acme.ask())

    def opens(client, **options):
        try:
            with socket_of(client, path, **options) as socket:
                return bool(socket.recv(10))
        except InvalidStatus:
            return False

    assert {name for name in PEOPLE if opens(acme.browser(name))} == who_may(route)
    assert not any(
        map(
            opens,
            (other.browser("ana"), other.browser("cho"), Client(), *[acme.browser("fay")] * (route != "inbox_socket")),
        )
    )
    assert not any(opens(acme.browser("cho"), origin=page) for page in ("https://elsewhere.example", None))


def test_there_is_no_autocomplete_to_leak_through(acme):
    url = "/admin/autocomplete/?app_label=tenants&model_name=member&field_name=user"
    assert acme.browser("ana").get(url).status_code == 404

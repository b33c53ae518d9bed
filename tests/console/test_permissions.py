"""Every console and API route, as each role, as another tenant's admin and anonymously. A new route needs an entry."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from catalog.kinds import SECTIONS
from catalog.models import ImportPreview
from tests.support.world import KINDS, run_worker

PEOPLE = {"ana": "admin", "cho": "approver", "dee": "auditor", "ben": "requester"}
ADMIN, REVIEWERS, ROLES, MEMBERS = {"ana"}, {"ana", "dee"}, {"ana", "cho", "dee"}, set(PEOPLE)
CURATED = "|".join(kind.model._meta.model_name for kind in KINDS.values())

# The first pattern that fits a route's name says who may open it.
ACCESS = {
    rf"admin:\w+_({CURATED})_(changelist|add|change|delete|history)": ADMIN,
    r"import_(source|preview)": ADMIN,
    r"connect": {"ben"},
    r"connect_callback": MEMBERS,
    r"admin:(access_client_(changelist|add)|approvals_notification_changelist)": ADMIN,
    r"admin:audit_event_(changelist|change|export|key)|receipt|api:audit-list": REVIEWERS,
    r"admin:approvals_approval_changelist|api:approvals-(list|detail)": ROLES,
    r"admin:(index|app_list|jsi18n|login|logout|password_change|personal_token|service_credentials)": MEMBERS,
    r"admin:(gateway_operation|access_authorization)_changelist|operation|api:operations-(list|detail)": MEMBERS,
    rf"api:({'|'.join(kind.section for kind in SECTIONS)})-(list|detail)": ADMIN,
}


def routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix)
        elif pattern.name:
            yield prefix + pattern.name, list(pattern.pattern.regex.groupindex)
        else:
            assert pattern.callback.__name__ == "catch_all_view"


ROUTES = dict(routes(get_resolver("console.urls").url_patterns))


def url_for(world, name, asked):
    with world.scope():
        rows = {kind.model._meta.model_name: kind.rows().first() for kind in KINDS.values()}
        keys = {kind.section: kind.key_of(kind.rows().first()) for kind in SECTIONS}
        rows["import"] = ImportPreview.objects.get() if name == "import_preview" else rows["connection"]
    rows["event"] = world.events()[0]
    values = {
        "tenant": lambda: world.slug,
        "name": lambda: "own",
        "member_id": lambda: world.actor("ben").member_id,
        "app_label": lambda: "catalog",
        "object_id": lambda: rows[name.split("_")[-2]].pk,
        "key": lambda: keys[name[4:].partition("-")[0]],
        **dict.fromkeys(("pk", "operation_id"), lambda: asked),
    }
    parameters = [*ROUTES[name], *(["tenant"] if name.startswith("api:") else [])]
    return reverse(name, kwargs={parameter: values[parameter]() for parameter in parameters})


@pytest.fixture
def asked(acme):
    acme.put("webhook", {"name": "chat", "format": "slack"})
    acme.put("service_account", {"name": "bot", "owner": acme.email("cho")})
    acme.put("identity_provider", {"name": "corp", "issuer": "https://login.example", "client_id": "a"})
    own = acme.put("connection", {"name": "own", "url": "https://a.example", "auth": {"type": "user_key"}})
    with acme.scope():
        ImportPreview.objects.create(connection=own, steps=[])
    operation_id = acme.ask()
    acme.decide("cho", operation_id, "deny")
    run_worker()
    return operation_id


def test_each_route_opens_for_its_roles_and_for_nobody_else(acme, other, asked):
    doors = {name: {False: acme.browser(name), True: acme.api(name)} for name in PEOPLE}
    outsider, anonymous = {False: other.browser("ana"), True: other.api("ana")}, Client(SERVER_NAME="127.0.0.1")
    for route in ROUTES:
        expected = next((who for pattern, who in ACCESS.items() if re.fullmatch(pattern, route)), None)
        assert expected, f"{route} has no entry"
        url, is_api = url_for(acme, route, asked), route.startswith("api:")
        statuses = {name: doors[name][is_api].get(url).status_code for name in PEOPLE}
        assert {name for name, status in statuses.items() if status < 400} == expected, (route, statuses)
        assert set(statuses.values()) <= {200, 302, 403}, (route, statuses)

        for name in MEMBERS - expected:
            assert doors[name][is_api].post(url, {"post": "yes"}).status_code in (403, 405), (route, name)
        for method in (anonymous.get, anonymous.post):
            response = method(url)
            assert response.status_code == 401 if is_api else response.url.startswith("/accounts/login/"), route
        response = outsider[is_api].get(url, follow=True)
        assert response.status_code < 500
        assert response.streaming or f"{acme.slug}.example" not in response.text, route
        if set(ROUTES[route]) - {"app_label"} or is_api:
            assert response.status_code in (401, 404) or response.redirect_chain, route
            assert outsider[is_api].post(url, {"post": "yes"}).status_code in (302, 401, 404), route
    assert acme.events(action__endswith=".deleted") == []

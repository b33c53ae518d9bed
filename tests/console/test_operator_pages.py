import re
import secrets

import pytest
from django.core import mail
from django.test import Client

from access.people import first_run
from foundation.scope import tenant_scope
from tenants.actors import actors
from tests.support.processes import run_here
from tests.support.world import hidden_fields


@pytest.fixture
def operator(acme):
    run_here("user", "operator", acme.email("op"))
    return acme.browser("op")


def test_a_new_tenants_admin_is_invited_and_comes_in(acme, operator):
    slug, password = f"t{secrets.token_hex(4)}", "a long enough password"
    new = {"name": "New", "slug": slug, "email": f"wrong@{slug}.example"}
    assert "An invitation was sent" in operator.post("/admin/operator/add/", new, follow=True).text
    assert "already is a tenant" in operator.post("/admin/operator/add/", new).text
    operator.post(page := f"/admin/operator/t/{slug}/", {"email": f"ana@{slug}.example"})
    browser = Client(SERVER_NAME="127.0.0.1")
    form = browser.get(re.search(r"http\S+/key/\S+", mail.outbox[-1].body)[0], follow=True)
    assert "<h1>Choose a password" in form.text
    chosen = hidden_fields(form) | {"password1": password, "password2": password}
    assert "Set up New" in browser.post(form.request["PATH_INFO"], chosen, follow=True).text
    assert "only its admins" in operator.post(page, {"email": acme.email("op")}).text
    with tenant_scope(slug):
        assert [actor.email for actor in actors()] == [f"ana@{slug}.example"]


def test_settings_bind_and_are_in_the_tenants_log(acme, operator):
    acme.edit("tenant", acme.slug, limits={"tools": {"rollback": {"concurrent_calls": 1}}})
    host, url = acme.host(), f"/admin/operator/t/{acme.slug}/"
    form = hidden_fields(operator.get(url)) | {"suspended": "on", "retention": "30d", "calls_per_minute": 5}
    assert "private_networks" in operator.post(url, form | {"private_networks": "10.0.0.1/8"}).context["form"].errors
    operator.post(url, form | {"private_networks": "10.0.0.0/8\r\n::1/128", "python_tools": "*", "name": "Mine"})
    event = acme.events("tenant.updated")[-1]
    changed = {key: value for key, value in event.data["after"].items() if event.data["before"].get(key) != value}
    limits = {"calls_per_minute": 5, "tools": {"rollback": {"concurrent_calls": 1}}}
    assert changed == {
        "suspended": True,
        "retention": "30d",
        "limits": limits,
        "private_networks": ["10.0.0.0/8", "::1/128"],
    }
    assert (event.actor, host.post("tools/list").status_code) == (acme.email("op"), 403)


def test_the_overview_has_usage_and_workers_until_the_operator_is_none(acme, operator):
    acme.ask()
    page = operator.get("/admin/operator/", {"q": acme.slug}).text
    assert [words in page for words in ("2 tools", "1 waiting", f"{len(acme.events())} audit events")] == [True] * 3
    run_here("user", "not-operator", acme.email("op"))
    assert operator.get("/admin/operator/").status_code == 403


def test_the_first_run_link_is_dead_once_there_is_a_tenant(acme):
    assert Client(SERVER_NAME="127.0.0.1").get(first_run.link()).status_code == 410

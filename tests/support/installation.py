"""A running installation of a test's own, for tests that break or replace its database."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from console.templatetags.tenant_forms import FORM_ID
from tests.support.forms import Form
from tests.support.host import Host, http, operation
from tests.support.processes import Server, alone, signalbox
from tests.support.upstream import Deploys
from tests.support.world import BUNDLE, eventually

_FORM = "/admin/catalog/runbook/add/"


class Running:
    """An installation with one tenant, and a way through each of its doors."""

    def __init__(self, stack, home, *options, **variables):
        self.deploys, variables = Deploys(), alone(home, **variables)
        stack.callback(self.deploys.stop)
        (home / "acme.yaml").write_text(BUNDLE.replace("SLUG", "acme").replace("UPSTREAM", self.deploys.url))
        signalbox("apply", home / "acme.yaml", **variables)
        self.server = stack.enter_context(Server("--server", "uvicorn", *options, own_origin=True, **variables))
        url, variables["SIGNALBOX_URL"] = self.server.url, self.server.url

        def token(name, *options):
            said = signalbox("token", "--tenant", "acme", "--user", f"{name}@acme.example", *options, **variables)
            return said.stdout.strip()

        self.host, self._api_token = Host(f"{url}/t/acme/mcp", token("ben")), token("ana", "--api")
        self.browser = stack.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))
        link = signalbox("signin", "ana@acme.example", **variables).stdout.strip()
        self.server.ready()
        self.browser.get(link, follow_redirects=True).raise_for_status()
        self._form, self.variables = Form(self.browser.get(_FORM)).values, variables

    def readiness(self):
        return http.get(f"{self.server.url}/readyz").status_code

    def write(self):
        key = secrets.token_hex(8)
        arguments = {"name": "sandbox", "release": key, "operation_key": key}
        return self.host.post("tools/call", {"name": "rollback", "arguments": arguments})

    def read(self):
        return self.host.post("tools/call", {"name": "get_service", "arguments": {"name": secrets.token_hex(2000)}})

    def edit_by_api(self):
        runbook = {"uri": f"runbook://{secrets.token_hex(8)}", "title": "Notes", "text": secrets.token_hex(20_000)}
        headers = {"Authorization": f"Bearer {self._api_token}"}
        return http.post(f"{self.server.url}/api/v1/t/acme/runbooks/", json=runbook, headers=headers)

    def edit_by_page(self):
        form = self._form | {FORM_ID: secrets.token_hex(8)}
        form |= {"uri": f"runbook://{secrets.token_hex(8)}", "title": "Notes", "text": secrets.token_hex(20_000)}
        return self.browser.post(_FORM, data=form)

    def require_working(self):
        eventually(lambda: self.readiness() == 200)
        eventually(lambda: self.read().status_code == 200)
        assert operation(self.write().json()["result"])["status"] == "succeeded"
        assert (self.edit_by_api().status_code, self.edit_by_page().status_code) == (201, 302)

    def require_refusing(self):
        """A little may still fit into space that the database already has."""

        def first_refusal(door):
            return next(answer for answer in (door() for _ in range(500)) if answer.status_code >= 400)

        doors = self.read, self.write, self.edit_by_api, self.edit_by_page
        with ThreadPoolExecutor() as pool:
            refusals = list(pool.map(first_refusal, doors))
        assert [(answer.status_code, "its database" in answer.text) for answer in refusals] == [(503, True)] * 4
        assert [answer.headers["content-type"].partition(";")[0] for answer in refusals] == [
            *["application/json"] * 3,
            "text/html",
        ]
        eventually(lambda: self.readiness() == 503)

    def require_each_write_recorded(self):
        sent = [write.json["release"] for write in self.deploys.writes]
        headers = {"Authorization": f"Bearer {self._api_token}"}
        events = http.get(
            f"{self.server.url}/api/v1/t/acme/audit/?action=operation.started&limit=1000", headers=headers
        ).json()
        assert set(sent) <= {event["data"]["arguments"]["release"] for event in events["results"]}
        assert len(sent) == len(set(sent))

    @contextmanager
    def outage(self):
        """The block starts the outage, requires refusals, and ends it."""
        self.require_working()
        yield
        self.require_working()
        self.require_each_write_recorded()

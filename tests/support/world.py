"""A tenant of a test's own. The audit log cannot be emptied, so tests stay apart by name instead of by rollback."""

import asyncio
import re
import secrets
import time
from datetime import timedelta
from html import unescape

from django.conf import settings
from django.test import Client
from django.utils import timezone

from access.endpoints import Endpoint
from access.people.links import signin_link
from access.tokens import issue_personal_token
from approvals.models import Approval, Notification
from audit.models import Event
from catalog.editing import bundles
from catalog.editing.editor import editing
from catalog.editing.kinds import KINDS
from catalog.editing.kinds.base import OPERATOR
from catalog.formats import yamltext
from foundation.concurrency.threads import wait_for
from foundation.scope import all_tenants, tenant_scope
from gateway.jobs.worker import Worker
from gateway.models import Operation
from tenants.actors import actors
from tenants.models import User
from tests.support.host import Host, operation

BUNDLE = """
format: 1
tenant: {slug: SLUG, name: SLUG Ltd, private_networks: [127.0.0.0/8], python_tools: [incidents, toolbox]}
members:
  - {email: ana@SLUG.example, roles: [admin]}
  - {email: ben@SLUG.example, groups: [sre]}
  - {email: cho@SLUG.example, roles: [approver], groups: [sre]}
  - {email: dee@SLUG.example, roles: [auditor]}
  - {email: eve@SLUG.example, roles: [approver], groups: [sre]}
  - {email: fay@SLUG.example, roles: [approver]}
connections:
  - {name: deploys, type: http, url: "UPSTREAM", timeout: 5s, auth: {type: bearer, secret: upstream-secret-123}}
tools:
  - name: get_service
    description: Current release of a service.
    kind: read
    connection: deploys
    http: {method: GET, path: "/services/{name}"}
    input_schema: {type: object, properties: {name: {type: string}}, required: [name]}
  - name: rollback
    description: Roll a service back to an earlier release.
    kind: write
    connection: deploys
    http: {method: POST, path: "/services/{name}/rollback"}
    input_schema:
      type: object
      properties: {name: {type: string}, release: {type: string}, ticket_pin: {type: string}}
      required: [name, release]
    sensitive: [ticket_pin]
    target: "service/{{ name }}"
    effect: "Roll {{ name }} back to {{ release }}"
    runbook: "runbook://checkout"
    # So that tests of other things need not read first.
    version: {tool: get_service, arguments: {name: "{{ name }}"}, from: request, pointer: /version, send_as: If-Match}
    rules:
      - {when: 'args.name == "sandbox"', then: allow}
      - {then: approve, approvers: sre, quorum: 1, expires: 1h}
runbooks:
  - {uri: "runbook://checkout", title: Checkout, text: "# When checkout fails"}
prompts:
  - {name: incident_review, arguments: [{name: id, required: true}], template: "Review incident {{ id }}."}
toolsets:
  - name: oncall
    groups: [sre]
    tools: [get_service, rollback]
    runbooks: ["runbook://checkout"]
    prompts: [incident_review]
"""


def new_slug():
    return f"t{secrets.token_hex(4)}"


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return result


def run_worker():
    """Do every job that is due now, in this process. A new notification does not wait for more of its kind."""

    async def rounds():
        worker = Worker()
        while True:
            await worker.start_due_jobs()
            if not worker.jobs:
                return
            await asyncio.wait(worker.jobs)

    wait_for(asyncio.wait_for(rounds(), 30))
    with all_tenants():
        waiting = Notification.objects.filter(attempts=0, due_at__isnull=False).update(due_at=timezone.now())
    if waiting:
        wait_for(asyncio.wait_for(rounds(), 30))


def hidden_fields(response):
    pairs = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', response.text)
    return {name: unescape(value) for name, value in pairs}


class World:
    def __init__(self, upstream, bundle=BUNDLE):
        self.slug, self.upstream = new_slug(), upstream
        self.bundle = bundle.replace("SLUG", self.slug).replace("UPSTREAM", upstream.url)
        bundles.apply(self.bundle, by=OPERATOR)

    def scope(self):
        return tenant_scope(self.slug)

    def email(self, name):
        return name if "@" in name else f"{name}@{self.slug}.example"

    def user(self, name):
        return User.objects.get(email=self.email(name))

    def actor(self, name):
        with self.scope():
            return actors(user__email=self.email(name))[0]

    # Editing, as the operator

    def document(self, kind, key):
        with self.scope():
            return KINDS[kind].document(KINDS[kind].find(key))

    def put(self, kind, document):
        with self.scope(), editing(OPERATOR) as editor:
            return editor.put(KINDS[kind], yamltext.load(document) if isinstance(document, str) else document)

    def edit(self, kind, key, /, **changes):
        return self.put(kind, self.document(kind, key) | changes)

    def remove(self, kind, key):
        with self.scope(), editing(OPERATOR) as editor:
            editor.remove(KINDS[kind], key)

    def expose(self, document, kind="tool"):
        row = self.put(kind, document)
        section = KINDS[kind].section
        self.edit("toolset", "oncall", **{section: [*self.document("toolset", "oncall").get(section, []), str(row)]})

    def accept_any_argument(self):
        schema = self.document("tool", "rollback")["input_schema"]
        self.edit("tool", "rollback", input_schema=schema | {"additionalProperties": True})

    def rules(self, *rules):
        self.edit("tool", "rollback", rules=list(rules))

    # Acting

    def token(self, name, endpoint=None):
        with self.scope():
            endpoint = endpoint or Endpoint(self.slug)
            return issue_personal_token(
                self.actor(name), endpoint, name="Test host", lifetime=timedelta(hours=1), by="tests"
            )

    def host(self, name="ben", toolset="", origin=None, **options):
        endpoint = Endpoint(self.slug, toolset)
        return Host(f"{origin or settings.SIGNALBOX_URL}{endpoint.path}", self.token(name, endpoint), **options)

    def browser(self, name, fresh=False, **options):
        client = Client(SERVER_NAME="127.0.0.1", **options)
        if fresh:
            client.get(signin_link(self.user(name), by="tests"))
        else:
            client.force_login(self.user(name))
        return client

    def api(self, name):
        token = self.token(name, Endpoint.api(self.slug))
        return Client(SERVER_NAME="127.0.0.1", headers={"Authorization": f"Bearer {token}"})

    def ask(self, host=None, **arguments):
        """Ask for a rollback, and return its operation's id."""
        usual = {"name": "checkout", "release": "v41", "operation_key": secrets.token_hex(8)}
        return operation((host or self.host()).call("rollback", **usual | arguments))["id"]

    def plan(self, *steps, host=None, **more):
        """Each step is a tool and its arguments, or only the arguments of a rollback. Returns the result."""
        listed = [
            step if "tool" in step else {"tool": "rollback", "arguments": {"release": "v41"} | step} for step in steps
        ]
        usual = {"summary": "Roll back.", "steps": listed, "operation_key": secrets.token_hex(8)}
        return (host or self.host()).call("submit_plan", **usual | more)

    def break_glass(self, name, operation_id, comment="The site is down."):
        return self.browser(name, fresh=True).post(
            self.page(operation_id), {"decision": "break_glass", "comment": comment}
        )

    def send(self, name, method, path, body=None):
        """A call of the REST API."""
        url = f"/api/v1/t/{self.slug}/{path}"
        return getattr(self.api(name), method)(url, body or {}, content_type="application/json")

    def review(self, name, change_id, decision="approve"):
        browser, page = self.browser(name), f"/t/{self.slug}/changes/{change_id}"
        with self.scope():
            return browser.post(page, {"decision": decision, "digest": Approval.objects.get(pk=change_id).digest})

    def page(self, operation_id):
        return f"/t/{self.slug}/operations/{operation_id}"

    def decide(self, name, operation_id, decision="approve", **fields):
        form = {"decision": decision, "comment": "", "digest": self.operation(operation_id).approval.digest}
        return self.browser(name).post(self.page(operation_id), form | fields)

    def make_due(self, operation_id):
        """Skip the wait for a lease to run out or a retry to come round."""
        with self.scope():
            Operation.objects.filter(pk=operation_id, due_at__isnull=False).update(due_at=timezone.now())

    # Looking

    def operation(self, operation_id):
        with self.scope():
            return Operation.objects.select_related("approval").get(pk=operation_id)

    def steps(self, plan_id):
        with self.scope():
            return list(Operation.objects.filter(plan=plan_id).order_by("step").values_list("status", flat=True))

    def status(self, operation_id):
        return self.operation(operation_id).status

    def events(self, action=None, **conditions):
        with self.scope():
            return list(Event.objects.filter(**conditions, **({"action": action} if action else {})).order_by("seq"))

"""Using a pack's tools as a host does, and the objects that they act on."""

import secrets
from datetime import timedelta
from html import unescape

from django.utils import timezone
from django.utils.html import strip_tags

from catalog.imports.packs import loader
from tests.support.host import operation, text
from tests.support.packs import add_pack
from tests.support.world import run_worker


class PackUser:
    """Tools go by their names without the pack's. `usual` arguments go to each tool that takes them."""

    def __init__(self, world, pack, connection, **usual):
        add_pack(world, pack, connection)
        self._world, self._host, self._pack, self._usual = world, world.host(), pack, usual
        self._tools = {tool["name"]: tool for tool in loader.load(pack).contents["tools"]}
        self.unused = set(loader.load(pack).contents["toolsets"][0]["tools"])

    def _step(self, tool, arguments):
        name = f"{self._pack}_{tool}"
        takes = self._tools[name].get("input_schema", {}).get("properties", {})
        return {
            "tool": name,
            "arguments": {key: value for key, value in self._usual.items() if key in takes} | arguments,
        }

    def _call(self, tool, arguments):
        step = self._step(tool, arguments)
        return self._host.call(step["tool"], **step["arguments"])

    def approved_plan(self, *steps):
        """Each step is a tool and its arguments. Returns the text of the page that the approver saw."""
        asked = self._world.plan(*(self._step(*step) for step in steps), host=self._host)
        assert operation(asked)["status"] == "pending_approval", text(asked)
        page = self._world.browser("cho").get(self._world.page(operation(asked)["id"])).text
        self._world.decide("cho", operation(asked)["id"])
        run_worker()
        self._succeeded("plan", self._host.status(operation(asked)["id"]))
        return unescape(strip_tags(page))

    def _succeeded(self, tool, result):
        assert not result["isError"], text(result)
        self.unused.discard(f"{self._pack}_{tool}")
        data = result.get("structuredContent")
        return result["content"][0]["text"] if data is None else data.get("result", data)

    def read(self, tool, **arguments):
        return self._succeeded(tool, self._call(tool, arguments))

    def version(self, tool, **arguments):
        return {"object_version": self._call(tool, arguments)["_meta"]["signalbox/version"]}

    def write(self, tool, **arguments):
        """One that needs no approval."""
        return self.read(tool, **arguments, operation_key=secrets.token_hex(8))

    def _approve(self, tool, arguments, meanwhile):
        asked = self._call(tool, arguments | {"operation_key": secrets.token_hex(8)})
        assert operation(asked)["status"] == "pending_approval", text(asked)
        self._world.decide("cho", operation(asked)["id"])
        meanwhile()
        run_worker()
        return self._host.status(operation(asked)["id"]), self._world.operation(operation(asked)["id"])

    def approved(self, tool, effect, meanwhile=lambda: None, **arguments):
        """`effect` is what the approver must have read."""
        result, ended = self._approve(tool, arguments, meanwhile)
        assert ended.effect == effect
        return self._succeeded(tool, result)

    def status_after(self, change, tool, tap=None, **arguments):
        """How the write ends if the change is made after its approval or, with a tap, after the last check."""
        if tap is None:
            return self._approve(tool, arguments, change)[1].status
        changes = [change]
        tap.before_write = lambda: changes and changes.pop()()
        return self._approve(tool, arguments, lambda: None)[1].status


def in_hours(hours):
    return f"{timezone.now() + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


class Shop:
    """A namespace whose deployment `checkout` went from v41 to v42. It has what the controllers would have made."""

    def __init__(self, kubernetes, namespace):
        self._kubernetes, self.namespace = kubernetes, namespace
        kubernetes.post("/api/v1/namespaces", json={"metadata": {"name": namespace}}).raise_for_status()
        self.create("serviceaccounts", "default")
        selector, pod = {"matchLabels": {"app": "checkout"}}, {"containers": [{"name": "app", "image": "checkout:v41"}]}
        first = {"metadata": {"labels": {"app": "checkout"}}, "spec": pod}
        spec = {"replicas": 2, "selector": selector, "template": first}
        made = self.create("deployments", "checkout", first["metadata"], spec=spec)
        self.good_template = made["spec"]["template"]
        self._add_revision(made, 1)
        app = {"name": "app", "image": "checkout:v42", "env": [{"name": "NEW_CART", "value": "on"}]}
        release = {"spec": {"containers": [app], "nodeSelector": {"pool": "new"}}}
        cause = {"annotations": {"kubernetes.io/change-cause": "Release v42"}}
        self._add_revision(self.patch("deployments/checkout", {"metadata": cause, "spec": {"template": release}}), 2)

    def _add_revision(self, deployment, number):
        template, labels = deployment["spec"]["template"], {"app": "checkout", "pod-template-hash": f"h{number}"}
        owner = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": "checkout",
            "uid": deployment["metadata"]["uid"],
        }
        revision = {"annotations": {"deployment.kubernetes.io/revision": str(number)}}
        spec = {"selector": {"matchLabels": labels}, "template": template | {"metadata": {"labels": labels}}}
        metadata = revision | {"labels": labels, "ownerReferences": [owner]}
        self.create("replicasets", f"checkout-h{number}", metadata, spec=spec)
        self.patch("deployments/checkout/status", {"metadata": revision})

    def url(self, path):
        group = "apis/apps/v1" if path.startswith(("deployments", "replicasets")) else "api/v1"
        return f"/{group}/namespaces/{self.namespace}/{path}"

    def create(self, kind, name, metadata=None, **fields):
        body = {"metadata": {"name": name, **(metadata or {})}, **fields}
        return self._kubernetes.post(self.url(kind), json=body).raise_for_status().json()

    def patch(self, path, change):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._kubernetes.patch(self.url(path), json=change, headers=headers).raise_for_status().json()

    def get(self, path):
        return self._kubernetes.get(self.url(path)).json()


def without_hash(template):
    del template["metadata"]["labels"]["pod-template-hash"]
    return template

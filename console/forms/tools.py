import json
from functools import cached_property
from typing import Any

from django import forms

from catalog.compiled.tools import input_schema_of
from catalog.editing import kinds
from catalog.models import Runbook, Tool
from connectors.http.mapping import HttpMapping
from connectors.models import Connection
from connectors.python.registry import registry
from console.forms import rowsets
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, Searched, choices, names_of, relay_field
from console.forms.rows import ANY, Cell, Choices, Conditions
from foundation.scope import current_tenant
from foundation.text.jsontext import JSON
from tenants.models import Tenant

_HTTP: Conditions = {"connection": ["http"]}
_WRITE: Conditions = {"access": ["write"]}
_BOUND: Conditions = {**_WRITE, "version_tool": [ANY]}
_SAME_NAMES = "With none, those that it requires come from this tool's arguments of the same names."


def _python_functions() -> Choices:
    granted = Tenant.objects.get(slug=current_tenant()).python_tools
    return choices("", *sorted(name for name, function in registry.items() if function.is_among(granted)))


def _reads() -> Choices:
    return choices(*Tool.objects.filter(kind=Tool.Kind.READ).values_list("name", flat=True))


class ToolForm(DocumentForm):
    kind = kinds.TOOLS
    places = {
        "access": ("kind",),
        **{name: ("http", name) for name in HttpMapping.model_fields},
        **{f"job_{key}": ("http", "job", key) for key in ("url", "done", "success")},
        **{f"version_{key}": ("version", key) for key in ("tool", "arguments", "from", "pointer", "select", "send_as")},
        **{f"preview_{key}": ("preview", key) for key in ("tool", "arguments")},
    }
    shown_if = {
        **{name: _HTTP for name in (*HttpMapping.model_fields, "job_url") if name != "job"},
        **{name: {**_HTTP, "job_url": [ANY]} for name in ("job_done", "job_success")},
        **{name: {"connection": ["mcp"]} for name in ("mcp", "mcp_arguments")},
        **{name: {"connection": [""]} for name in ("python", "relay")},
        "input_schema": {"connection": ["http", "mcp"]},
        **dict.fromkeys(("effect", "version_tool", "preview_tool"), _WRITE),
        **{f"version_{key}": _BOUND for key in ("arguments", "from", "pointer", "select", "send_as")},
        "preview_arguments": {**_WRITE, "preview_tool": [ANY]},
    }

    name = forms.CharField(
        help_text="What the model calls it. Up to 40 letters, digits and underscores suit every host."
    )
    title = forms.CharField(required=False)
    description = LongText(help_text="The model chooses tools by this text.")
    access = forms.ChoiceField(
        label="Kind",
        choices=[("write", "Write: it changes something"), ("read", "Read: it changes nothing")],
        initial="write",
        help_text="Without a rule, a read is allowed and a write needs one approver.",
    )
    connection = forms.ChoiceField(
        choices=lambda: [*names_of(Connection)(), ("", "None: a Python function")], required=False
    )
    method = forms.ChoiceField(choices=choices("", "GET", "POST", "PUT", "PATCH", "DELETE"))
    path = forms.CharField(help_text="Such as /services/{name}. Other arguments go in the query or body.")
    mcp = forms.CharField(label="Its name on the server")
    python = forms.ChoiceField(
        label="Python function", choices=_python_functions, required=False, help_text="The operator grants these."
    )
    input_schema = rowsets.Arguments(label="Arguments", help_text="The YAML view has their whole JSON Schema.")
    rules = rowsets.rules()
    target = forms.CharField(required=False, help_text="What it acts on, such as service/{{ name }}.")
    effect = LongText(rows=1, help_text="What approvers read, such as: Roll {{ name }} back to {{ release }}")
    runbook = Searched(names_of(Runbook, "uri"), help_text="Shown to approvers.")
    version_tool = Searched(
        _reads, label="Read the object with", help_text="The write then runs only if the object has not changed."
    )
    version_arguments = rowsets.ArgumentValues(label="That read's arguments", hint="{{ name }}", help_text=_SAME_NAMES)
    version_from = forms.ChoiceField(
        label="It must be as it was",
        choices=[("", "When the caller read it"), ("request", "At the time of the request")],
        required=False,
    )
    version_pointer = forms.CharField(
        label="Its version is at",
        required=False,
        help_text="Such as /version. Without it, the ETag or the whole reply.",
    )
    version_select = forms.CharField(
        label="Only these parts matter", required=False, help_text="JMESPath, such as [state, labels]."
    )
    version_send_as = forms.CharField(
        label="Send the version as", required=False, help_text="If-Match, an argument's name, or a place such as /sha."
    )
    preview_tool = Searched(_reads, label="Preview with", help_text="A read that shows approvers the change.")
    preview_arguments = rowsets.ArgumentValues(
        label="The preview's arguments", hint="{{ name }}", help_text=_SAME_NAMES
    )
    sensitive = rowsets.Values(
        "masked field",
        "Argument, or place in the result",
        hint="ticket_pin or /data/password",
        label="Masked fields",
        help_text="They are masked wherever they are shown.",
    )
    returns_secrets = forms.BooleanField(
        required=False, help_text="Only if its purpose is to give the host a key or token. Those are otherwise masked."
    )
    fixed = rowsets.ArgumentValues(
        label="Fixed arguments", hint="{{ actor.email }}", help_text="Signalbox sets them, and hosts do not see them."
    )
    parameters = rowsets.placements()
    body = forms.ChoiceField(choices=choices("", "json", "form", "multipart", "text", "none"), required=False)
    content_type = forms.CharField(required=False, help_text="Only if it is not the usual one for that body.")
    accept = forms.CharField(required=False, help_text="The Accept header, if the service needs a particular one.")
    body_optional = forms.BooleanField(required=False, help_text="Send no body when no argument for it is given.")
    select = forms.CharField(required=False, help_text="JMESPath for the part of the response that hosts get.")
    success = forms.CharField(
        required=False, help_text="If not every 2xx is one: body.ok == true. CEL over status and body."
    )
    job_url = forms.CharField(
        label="Follow a job at", required=False, help_text="If the service works on it later: headers.location"
    )
    job_done = forms.CharField(label="The job is done when", help_text='Such as body.state != "running"')
    job_success = forms.CharField(label="The job succeeded if", required=False)
    mcp_arguments = rowsets.Pairs(
        "name",
        rowsets.name_cell("Argument"),
        Cell("value", "On the server", is_required=True),
        label="Its argument names",
        help_text="Where they differ from ours.",
    )
    ask = rowsets.questions()
    long_running = forms.BooleanField(required=False, help_text="The worker runs it, and the host gets a task.")
    requires_task = forms.BooleanField(required=False, help_text="Refuse hosts that cannot follow a task.")
    relay = relay_field("What a Python read may use of the host. All three are deprecated.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "connection" in self.fields:
            self.fields["connection"].widget.attrs["data-states"] = json.dumps(self._types)
            if not self.is_bound and self.instance._state.adding and not self.data:
                self.initial.setdefault("connection", next(iter(self._types), ""))

    @cached_property
    def _types(self) -> dict[str, str]:
        return dict(Connection.objects.values_list("name", "type"))

    def state(self, name: str, value: Any) -> str:
        return self._types.get(value, "") if name == "connection" else super().state(name, value)

    def from_fields(self) -> JSON:
        document = super().from_fields()
        own = document.get("input_schema", {}).get("properties", {})
        for key in ("version", "preview"):
            reader = Tool.objects.filter(name=document.get(key, {}).get("tool", "")).first()
            if reader and not document[key].get("arguments") and f"{key}_tool" in self.changed_data:
                required = input_schema_of(reader).get("required", ())
                document[key]["arguments"] = {n: f"{{{{ {n} }}}}" for n in required if n in own and n.isidentifier()}
        return document

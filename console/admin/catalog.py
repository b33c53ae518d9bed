from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import FilteredSelectMultiple
from django.http import HttpRequest

from catalog import kinds
from catalog.models import Prompt, Runbook, Tool, Toolset
from connectors.models import Connection
from connectors.python.registry import registry
from console.admin.documents import DocumentAdmin, DocumentForm, LongText, YamlField
from foundation.scope import current_tenant
from tenants.models import EVERYONE, Group, Tenant


def choices(*values: str) -> list[tuple[str, str]]:
    return [(value, value or "—") for value in values]


def names_of(model: Any, field: str = "name", *first: str) -> Any:
    """Choices that are read when the form is shown, in the tenant then in scope."""
    return lambda: choices(*first, *model.objects.values_list(field, flat=True))


def _python_functions() -> list[tuple[str, str]]:
    granted = Tenant.objects.get(slug=current_tenant()).python_tools
    return choices("", *sorted(name for name, function in registry.items() if function.is_among(granted)))


class ToolForm(DocumentForm):
    kind = kinds.TOOLS
    places = {"method": ("http", "method"), "path": ("http", "path"), "access": ("kind",)}

    name = forms.CharField(
        help_text="What the model calls it. Up to 40 letters, digits and underscores suit every host."
    )
    title = forms.CharField(required=False)
    description = LongText(help_text="The model chooses tools by this text.")
    access = forms.ChoiceField(
        label="Kind",
        choices=[("write", "Write: it changes something"), ("read", "Read: it changes nothing")],
        help_text="Without a rule, a read is allowed and a write needs one approver.",
    )
    connection = forms.ChoiceField(choices=names_of(Connection, "name", ""), required=False)
    method = forms.ChoiceField(choices=choices("", "GET", "POST", "PUT", "PATCH", "DELETE"), required=False)
    path = forms.CharField(
        required=False, help_text="Such as /services/{name}. Other arguments go in the query or body."
    )
    input_schema = YamlField(rows=8, help_text="JSON Schema, as YAML or JSON. Leave it empty for no arguments.")
    python = forms.ChoiceField(
        label="Or a Python function", choices=_python_functions, required=False, help_text="The operator grants these."
    )
    long_running = forms.BooleanField(required=False, help_text="The worker runs it, and the host gets a task.")
    rules = YamlField(help_text="The first match decides: - {when: 'args.name == \"sandbox\"', then: allow}")
    target = forms.CharField(required=False, help_text="What it acts on, such as service/{{ name }}.")
    effect = LongText(rows=1, help_text="What approvers read, such as: Roll {{ name }} back to {{ release }}")
    sensitive = YamlField(rows=1, help_text="Arguments to mask wherever they are shown or logged: [ticket_pin]")
    runbook = forms.ChoiceField(choices=names_of(Runbook, "uri", ""), required=False, help_text="Shown to approvers.")
    version = YamlField(
        rows=4,
        label="Object version",
        help_text='{tool: get_service, arguments: {name: "{{ name }}"}, pointer: /version, send_as: If-Match}',
    )


@admin.register(Tool)
class ToolAdmin(DocumentAdmin[Tool]):
    form = ToolForm
    first_step = "Add a connection, then a tool that calls it. No host sees a tool until a toolset holds it."
    list_display = ("name", "kind", "source", "exposed_in", "version")
    list_filter = ("kind",)
    search_fields = ("name", "description")
    fieldsets = (
        (None, {"fields": ("name", "title", "description", "access")}),
        ("Where it runs", {"fields": ("connection", "method", "path", "input_schema", "python", "long_running")}),
        ("How it is governed", {"fields": ("rules", "target", "effect", "sensitive", "runbook", "version")}),
    )

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("toolsets")

    def source(self, tool: Tool) -> str:
        return tool.python or f"{tool.connection}: {tool.http['method']} {tool.http['path']}"

    def exposed_in(self, tool: Tool) -> str:
        return ", ".join(map(str, tool.toolsets.all())) or "not exposed"


class RunbookForm(DocumentForm):
    kind = kinds.RUNBOOKS

    uri = forms.CharField(label="URI", help_text="How hosts ask for it, such as runbook://checkout.")
    title = forms.CharField(required=False)
    description = LongText(rows=2)
    text = LongText(rows=22, code=True, required=True, help_text="Markdown.")


@admin.register(Runbook)
class RunbookAdmin(DocumentAdmin[Runbook]):
    form = RunbookForm
    first_step = "A runbook is Markdown that hosts can read and approvers see beside a request. Add one."
    list_display = ("uri", "title", "version")
    search_fields = ("uri", "title")


class PromptForm(DocumentForm):
    kind = kinds.PROMPTS

    name = forms.CharField()
    title = forms.CharField(required=False)
    description = LongText(rows=2)
    arguments = YamlField(rows=4, help_text="Such as: - {name: id, required: true}")
    template = LongText(rows=12, code=True, required=True, help_text="Such as: Review incident {{ id }}.")


@admin.register(Prompt)
class PromptAdmin(DocumentAdmin[Prompt]):
    form = PromptForm
    first_step = "A prompt is a template that people pick in their host. Add one."
    list_display = ("name", "description", "version")
    search_fields = ("name", "description")


def _picker(model: Any, field: str = "name") -> forms.MultipleChoiceField:
    widget = FilteredSelectMultiple(model._meta.verbose_name_plural, is_stacked=False)
    return forms.MultipleChoiceField(choices=names_of(model, field), required=False, widget=widget)


class ToolsetForm(DocumentForm):
    kind = kinds.TOOLSETS

    name = forms.CharField()
    description = LongText(rows=2)
    groups = forms.MultipleChoiceField(
        label="Exposed to",
        choices=names_of(Group, "name", EVERYONE),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    tools = _picker(Tool)
    runbooks = _picker(Runbook, "uri")
    prompts = _picker(Prompt)


@admin.register(Toolset)
class ToolsetAdmin(DocumentAdmin[Toolset]):
    form = ToolsetForm
    first_step = "A toolset exposes tools, runbooks and prompts to groups. Hosts see nothing until there is one."
    list_display = ("name", "exposed_to", "holds", "version")
    search_fields = ("name",)

    def exposed_to(self, toolset: Toolset) -> str:
        return ", ".join(self.kind.document(toolset).get("groups", ["nobody"]))

    def holds(self, toolset: Toolset) -> str:
        counts = {name: len(getattr(toolset, f"{name}s").all()) for name in ("tool", "runbook", "prompt")}
        return ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items() if count) or "nothing"


def secret_field(**options: Any) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), **options)


class ConnectionForm(DocumentForm):
    kind = kinds.CONNECTIONS
    places = {name: ("auth", name) for name in ("header", "username", "secret")} | {"auth_type": ("auth", "type")}

    name = forms.CharField()
    url = forms.CharField(label="URL", help_text="Such as https://deploys.example.com/api")
    timeout = forms.CharField(initial="30s")
    auth_type = forms.ChoiceField(label="Credential", choices=choices("", "bearer", "header", "basic"), required=False)
    header = forms.CharField(required=False, help_text="For a header credential, such as X-API-Key.")
    username = forms.CharField(required=False, help_text="For a basic credential.")
    secret = secret_field(
        help_text="Never shown again. Leave it empty to keep it. It is dropped if the origin changes."
    )
    honours_idempotency_key = forms.BooleanField(
        label="Honours Idempotency-Key",
        required=False,
        help_text="Only if the service does a repeated write once. Signalbox will then re-send after a lost reply.",
    )


@admin.register(Connection)
class ConnectionAdmin(DocumentAdmin[Connection]):
    form = ConnectionForm
    first_step = "A connection is the address and credential of one of your services. Add one, then its tools."
    list_display = ("name", "url", "credential", "version")
    search_fields = ("name", "url")

    def credential(self, connection: Connection) -> str:
        if not connection.auth:
            return "none"
        return f"{connection.auth['type']}{'' if connection.has_secret else ': the secret is missing'}"

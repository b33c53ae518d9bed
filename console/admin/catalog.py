from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from catalog import kinds
from catalog.models import Prompt, Runbook, Tool, Toolset
from connectors.http.mapping import HttpMapping
from connectors.models import Connection
from connectors.python.registry import registry
from console.admin.documents import DocumentAdmin, DocumentForm, LongText, YamlField, relay_field
from foundation.scope import current_tenant
from tenants.models import EVERYONE, Group, Tenant

_ASK_HELP = "Arguments to ask the user for: who: {message: Which team?, arguments: [team]}"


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
    places = {name: ("http", name) for name in HttpMapping.model_fields} | {"access": ("kind",)}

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
    parameters = YamlField(rows=3, help_text="Other places for arguments, such as: trace: {in: header, name: X-Trace}")
    body = forms.ChoiceField(choices=choices("", "json", "form", "multipart", "text", "none"), required=False)
    content_type = forms.CharField(required=False, help_text="Only if it is not the usual one for that body.")
    body_optional = forms.BooleanField(required=False, help_text="Send no body when no argument for it is given.")
    select = forms.CharField(required=False, help_text="JMESPath for the part of the response that hosts get.")
    mcp = forms.CharField(label="Or a tool of an MCP server", required=False, help_text="Its name on that server.")
    annotations = YamlField(rows=1, help_text="Hints for hosts, such as {openWorldHint: false}")
    input_schema = YamlField(rows=8, help_text="JSON Schema, as YAML or JSON. Leave it empty for no arguments.")
    python = forms.ChoiceField(
        label="Or a Python function", choices=_python_functions, required=False, help_text="The operator grants these."
    )
    long_running = forms.BooleanField(required=False, help_text="The worker runs it, and the host gets a task.")
    requires_task = forms.BooleanField(required=False, help_text="Refuse hosts that cannot follow a task.")
    output_schema = YamlField(rows=3, help_text="JSON Schema that a read's result must fit.")
    ask = YamlField(rows=2, help_text=_ASK_HELP)
    relay = relay_field("What a Python read may use of the host. All three are deprecated.")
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

    def clean_body_optional(self) -> bool | None:
        """Unticked is left out, or a tool that is not an HTTP request would get an `http` key."""
        return self.cleaned_data["body_optional"] or None


@admin.register(Tool)
class ToolAdmin(DocumentAdmin[Tool]):
    form = ToolForm
    first_step = "Add a connection, then a tool that calls it. No host sees a tool until a toolset holds it."
    list_display = ("name", "kind", "source", "exposed_in", "version")
    list_filter = ("kind",)
    search_fields = ("name", "description")
    fieldsets = (
        (None, {"fields": ("name", "title", "description", "access")}),
        (
            "Where it runs",
            {"fields": ("connection", "method", "path", "mcp", "python", "input_schema", "long_running")},
        ),
        (
            "More",
            {
                "fields": (
                    *("parameters", "body", "content_type", "body_optional", "select", "annotations"),
                    *("output_schema", "ask", "requires_task", "relay"),
                ),
                "classes": ["collapse"],
            },
        ),
        ("How it is governed", {"fields": ("rules", "target", "effect", "sensitive", "runbook", "version")}),
    )

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("toolsets")

    def source(self, tool: Tool) -> str:
        return tool.python or f"{tool.connection}: {tool.mcp or ' '.join((tool.http['method'], tool.http['path']))}"

    def exposed_in(self, tool: Tool) -> str:
        return ", ".join(map(str, tool.toolsets.all())) or "draft"


class RunbookForm(DocumentForm):
    kind = kinds.RUNBOOKS

    uri = forms.CharField(label="URI", help_text="How hosts ask for it, such as runbook://checkout.")
    title = forms.CharField(required=False)
    description = LongText(rows=2)
    text = LongText(rows=22, code=True, help_text="Markdown.")
    connection = forms.ChoiceField(label="Or read it from", choices=names_of(Connection, "name", ""), required=False)
    mime_type = forms.CharField(label="Media type", required=False, help_text="If it is not Markdown.")
    base64 = forms.BooleanField(label="The text is Base64", required=False, help_text="For an image or another file.")
    suggest = YamlField(rows=1, help_text="If the URI is a template, values to offer: {service: [checkout, search]}")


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
    template = LongText(rows=12, code=True, help_text="Such as: Review incident {{ id }}.")
    messages = YamlField(
        rows=3, label="Or several messages", help_text='[{runbook: "runbook://checkout"}, {text: Follow it.}]'
    )
    ask = YamlField(rows=2, help_text=_ASK_HELP)
    suggest = YamlField(rows=1, help_text="Values to offer as people type: {service: [checkout, search]}")
    connection = forms.ChoiceField(label="Or get it from", choices=names_of(Connection, "name", ""), required=False)
    mcp = forms.CharField(label="Its name there", required=False)


@admin.register(Prompt)
class PromptAdmin(DocumentAdmin[Prompt]):
    form = PromptForm
    first_step = "A prompt is a template that people pick in their host. Add one."
    list_display = ("name", "description", "version")
    search_fields = ("name", "description")


def _picker(model: Any, field: str = "name") -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple({"class": "picker"})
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
    search = forms.BooleanField(required=False, help_text="Hosts get a search tool in place of the list of its tools.")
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

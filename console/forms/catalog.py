"""The forms of tools, runbooks, prompts and toolsets."""

from django import forms

from catalog.editing import kinds
from catalog.models import Prompt, Runbook, Tool
from connectors.http.mapping import HttpMapping
from connectors.models import Connection
from connectors.python.registry import registry
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, Picker, YamlField, choices, names_of, relay_field
from foundation.scope import current_tenant
from tenants.models import EVERYONE, Group, Tenant

_ASK_HELP = "Arguments to ask the user for: who: {message: Which team?, arguments: [team]}"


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
    accept = forms.CharField(required=False, help_text="The Accept header, if the service needs a particular one.")
    body_optional = forms.BooleanField(required=False, help_text="Send no body when no argument for it is given.")
    select = forms.CharField(required=False, help_text="JMESPath for the part of the response that hosts get.")
    success = forms.CharField(
        required=False, help_text="If not every 2xx is one: body.ok == true. CEL over status and body."
    )
    job = YamlField(
        rows=3, help_text="To follow the service's own job: {url: headers.location, done: 'body.state != \"running\"'}"
    )
    mcp_arguments = YamlField(
        rows=1, label="Its argument names", help_text='Where they differ from ours: {ids: "ids[]"}'
    )
    fixed = YamlField(
        rows=2, help_text='Arguments that Signalbox sets, hidden from hosts: {createdBy: "{{ actor.email }}"}'
    )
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
    sensitive = YamlField(
        rows=1, help_text="Arguments, and places in results, to mask wherever they are shown: [ticket_pin, /data]"
    )
    returns_secrets = forms.BooleanField(
        required=False, help_text="Only if its purpose is to give the host a key or token. Those are otherwise masked."
    )
    runbook = forms.ChoiceField(choices=names_of(Runbook, "uri", ""), required=False, help_text="Shown to approvers.")
    version = YamlField(
        rows=4,
        label="Object version",
        help_text='{tool: get_service, arguments: {name: "{{ name }}"}, pointer: /version, send_as: If-Match}',
    )

    preview = YamlField(
        rows=2, help_text='A read that shows approvers the change: {tool: diff_scale, arguments: {name: "{{ name }}"}}'
    )

    def clean_body_optional(self) -> bool | None:
        """Unticked is left out, or a tool that is not an HTTP request would get an `http` key."""
        return self.cleaned_data["body_optional"] or None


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
    tools = Picker(names_of(Tool))
    runbooks = Picker(names_of(Runbook, "uri"))
    prompts = Picker(names_of(Prompt))

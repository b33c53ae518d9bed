"""The forms of runbooks, prompts and toolsets."""

from django import forms

from catalog.editing import kinds
from catalog.models import Prompt, Runbook, Tool
from connectors.models import Connection
from console.forms import rowsets
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, Picker, choices, names_of
from console.forms.rows import ANY, Cell, Rows
from tenants.models import EVERYONE, Group


def _servers() -> list[tuple[str, str]]:
    return choices("", *Connection.objects.filter(type="mcp").values_list("name", flat=True))


class RunbookForm(DocumentForm):
    kind = kinds.RUNBOOKS

    uri = forms.CharField(label="URI", help_text="How hosts ask for it, such as runbook://checkout.")
    title = forms.CharField(required=False)
    description = LongText(rows=2)
    text = LongText(rows=22, code=True, help_text="Markdown.")
    connection = forms.ChoiceField(label="Or read it from", choices=_servers, required=False)
    mime_type = forms.CharField(label="Media type", required=False, help_text="If it is not Markdown.")
    base64 = forms.BooleanField(label="The text is Base64", required=False, help_text="For an image or another file.")
    suggest = rowsets.suggestions("If the URI is a template: values to offer for its variables.")


class PromptForm(DocumentForm):
    kind = kinds.PROMPTS
    shown_if = {"mcp": {"connection": [ANY]}}

    name = forms.CharField()
    title = forms.CharField(required=False)
    description = LongText(rows=2)
    arguments = Rows(
        "argument",
        Cell("name", "Name", is_required=True),
        Cell("required", "Required", "check"),
        Cell("description", "Description", "long", is_wide=True),
    )
    template = LongText(rows=12, code=True, help_text="Such as: Review incident {{ id }}.")
    messages = Rows(
        "message",
        Cell("role", "From", "select", [("", "The user"), ("assistant", "The assistant")]),
        Cell("text", "Text", "long", is_wide=True),
        Cell("runbook", "Or a runbook", choices=names_of(Runbook, "uri")),
        is_ordered=True,
        label="Or several messages",
    )
    ask = rowsets.questions()
    suggest = rowsets.suggestions("Values to offer as people type.")
    connection = forms.ChoiceField(label="Or get it from", choices=_servers, required=False)
    mcp = forms.CharField(label="Its name there")


class ToolsetForm(DocumentForm):
    kind = kinds.TOOLSETS
    is_large = True

    name = forms.CharField()
    description = LongText(rows=2)
    groups = Picker(names_of(Group, "name", EVERYONE), label="Exposed to")
    search = forms.BooleanField(required=False, help_text="Hosts get a search tool in place of the list of its tools.")
    tools = Picker(names_of(Tool))
    runbooks = Picker(names_of(Runbook, "uri"))
    prompts = Picker(names_of(Prompt))

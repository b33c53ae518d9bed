from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from catalog.editing import kinds
from catalog.models import Policy, Tool, Toolset
from connectors.models import Connection
from console.admin.documents import DocumentAdmin
from console.forms import rowsets
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, Picker, names_of
from foundation.text.display import shorten

_SELECTS = ("connections", "toolsets", "tools")


class PolicyForm(DocumentForm):
    kind = kinds.POLICIES
    places = {name: ("match", name) for name in _SELECTS} | {"access": ("match", "kind")}

    name = forms.CharField()
    description = LongText(rows=2)
    rules = rowsets.rules(required=True)
    access = forms.ChoiceField(
        label="Kind",
        choices=[("write", "Writes"), ("read", "Reads"), ("", "Both")],
        required=False,
        help_text="A read never waits, so only a denial applies to it.",
    )
    connections = Picker(names_of(Connection))
    toolsets = Picker(names_of(Toolset))
    tools = Picker(names_of(Tool))


@admin.register(Policy)
class PolicyAdmin(DocumentAdmin[Policy]):
    form = PolicyForm
    shows_impact = True
    first_step = "A policy holds rules once for many tools, including those that are imported later. Add one."
    list_display = ("name", "covers", "description", "version")
    search_fields = ("name", "description")
    fieldsets = (
        (None, {"fields": ("name", "description", "rules")}),
        (
            "Which tools",
            {
                "fields": ("access", *_SELECTS),
                "description": "A tool must fit each list in which something is ticked. With none, it covers all.",
            },
        ),
    )

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"access": "write", **super().get_changeform_initial_data(request)}

    def covers(self, policy: Policy) -> str:
        limits = [f"{key} {shorten(', '.join(policy.match[key]), 100)}" for key in _SELECTS if key in policy.match]
        return "; ".join([f"{policy.match['kind']}s" if "kind" in policy.match else "reads and writes", *limits])

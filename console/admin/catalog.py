from typing import Any

from django.contrib import admin
from django.db.models import Count, OuterRef, Subquery
from django.http import HttpRequest

from catalog.compiled.prompts import CompiledPrompt
from catalog.models import Prompt, Runbook, Toolset
from console.admin.content import ContentAdmin, sample_arguments
from console.admin.documents import DocumentAdmin
from console.forms.content import PromptForm, RunbookForm, ToolsetForm
from console.overload import warn_of_overload
from foundation.text.jsontext import JSON

_HELD = ("tool", "runbook", "prompt")


@admin.register(Runbook)
class RunbookAdmin(ContentAdmin[Runbook]):
    form = RunbookForm
    unnamed = "runbook://unnamed-item"
    first_step = "A runbook is Markdown that hosts can read and approvers see beside a request. Add or import one."
    list_display = ("uri", "title", "exposed_in", "version")
    not_listed = ("text",)
    search_fields = ("uri", "title")
    change_list_template = "console/runbook_list.html"
    fieldsets = (
        (None, {"fields": ("uri", "title", "description", "text")}),
        ("More", {"fields": ("connection", "mime_type", "base64", "suggest"), "classes": ["collapse"]}),
    )


@admin.register(Prompt)
class PromptAdmin(ContentAdmin[Prompt]):
    form = PromptForm
    first_step = "A prompt is a template that people pick in their host. Add one."
    list_display = ("name", "description", "exposed_in", "version")
    not_listed = ("template", "messages")
    search_fields = ("name", "description")
    fieldsets = (
        (None, {"fields": ("name", "title", "description", "arguments", "template")}),
        ("More", {"fields": ("messages", "ask", "suggest", "connection", "mcp"), "classes": ["collapse"]}),
    )

    def preview(self, request: HttpRequest, row: Prompt) -> JSON:
        prompt = CompiledPrompt(row)
        given = {name: str(value) for name, value in sample_arguments(request).items()}
        arguments = prompt.known_arguments({name: f"<{name}>" for name in prompt.properties} | given)
        return {"row": row, "turns": [] if row.connection else prompt.messages(arguments)}


@admin.register(Toolset)
class ToolsetAdmin(DocumentAdmin[Toolset]):
    form = ToolsetForm
    shows_impact = True
    first_step = "A toolset exposes tools, runbooks and prompts to groups. Hosts see nothing until there is one."
    list_display = ("name", "exposed_to", "holds", "version")
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> Any:
        def count(name: str) -> Subquery:
            links = getattr(Toolset, f"{name}s").through.objects.filter(toolset=OuterRef("pk"))
            return Subquery(links.values("toolset").annotate(count=Count("pk")).values("count"))

        return Toolset.objects.prefetch_related("groups").annotate(**{f"{name}_count": count(name) for name in _HELD})

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        toolset = super().save_form(request, form, change)
        warn_of_overload(request, toolset.name)
        return toolset

    def exposed_to(self, toolset: Toolset) -> str:
        return ", ".join(toolset.group_names) or "nobody"

    def holds(self, toolset: Toolset) -> str:
        counts = {name: getattr(toolset, f"{name}_count") for name in _HELD}
        return ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items() if count) or "nothing"

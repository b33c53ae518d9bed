from typing import Any

from django.contrib import admin, messages
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from catalog.compiled import compatibility
from catalog.compiled.snapshots import catalog_for
from catalog.compiled.tools import CompiledTool
from catalog.editing import publishing
from catalog.imports import pins
from catalog.models import Tool
from console.admin.content import ContentAdmin, Published, sample_arguments
from console.forms.arguments import ArgumentsForm
from console.forms.tools import ToolForm
from console.outcomes import report
from console.pages.base import show
from console.pages.overview import start_tools
from console.templatetags.signalbox import badge
from console.tenancy import actor_of, author_of
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from gateway.calls import previews
from gateway.operations.results import META_KEY
from tenants.actors import find_actor


@admin.register(Tool)
class ToolAdmin(ContentAdmin[Tool]):
    form = ToolForm
    shows_impact = True
    own_views = ContentAdmin.own_views | {"try": "<int:object_id>/try/"}
    actions = (*ContentAdmin.actions, "stop", "start")
    first_step = "Add a connection and import its tools, or add one here. No host sees a tool until a toolset holds it."
    list_display = ("name", "access", "source", "exposed_in", "version", "try_link")
    not_listed = (
        *("runbook__text", "description", "input_schema", "output_schema", "rules", "fixed"),
        *(f"{reader}_reader__{part}_schema" for reader in ("version", "preview") for part in ("input", "output")),
    )
    list_filter = ("kind", Published)
    search_fields = ("name", "description")
    fieldsets = (
        (None, {"fields": ("name", "title", "description", "access")}),
        ("Where it runs", {"fields": ("connection", "method", "path", "mcp", "python", "input_schema")}),
        ("How it is governed", {"fields": ("rules", "target", "effect", "runbook")}),
        (
            "The object that it changes",
            {"fields": [name for name in ToolForm.places if name.startswith(("version_", "preview_"))]},
        ),
        ("What stays hidden", {"fields": ("sensitive", "returns_secrets", "fixed")}),
        (
            "More",
            {
                "fields": (
                    *("parameters", "body", "content_type", "accept", "body_optional", "select", "success"),
                    *("job_url", "job_done", "job_success", "mcp_arguments"),
                    *("ask", "long_running", "requires_task", "relay"),
                ),
                "classes": ["collapse"],
            },
        ),
    )

    def get_queryset(self, request: HttpRequest) -> Any:
        held = pins.held().filter(connection=OuterRef("connection"), source=OuterRef("mcp"))
        return super().get_queryset(request).annotate(is_held=Exists(held))

    @admin.display(description="kind", ordering="kind")
    def access(self, tool: Tool) -> str:
        stopped = tool.tenant.stop_on([tool.name], is_write=tool.kind == "write")
        state = "stopped" if stopped else "held" if getattr(tool, "is_held", False) else ""
        return format_html("{} {}", tool.kind, badge(state))

    def source(self, tool: Tool) -> str:
        return tool.python or f"{tool.connection}: {tool.mcp or ' '.join((tool.http['method'], tool.http['path']))}"

    @admin.display(description="try")
    def try_link(self, tool: Tool) -> str:
        url = reverse("admin:catalog_tool_try", args=[tool.pk])
        return format_html('<a href="{}" aria-label="Try it: {}">Try it</a>', url, tool.name)

    @admin.action(description="Stop at once")
    def stop(self, request: HttpRequest, selected: QuerySet[Tool]) -> None:
        stopped = publishing.stop_tools(keys := self.keys_of(selected), True, by=author_of(request))
        done = "Stopped: {}. New calls are refused, and those that were waiting will not run."
        report(request, keys, stopped, done=done, skipped="Already stopped: {}.")

    @admin.action(description="Start again")
    def start(self, request: HttpRequest, selected: QuerySet[Tool]) -> None:
        start_tools(request, self.keys_of(selected))

    def preview(self, request: HttpRequest, row: Tool) -> JSON:
        tool = CompiledTool.alone(row)
        context: dict[str, Any] = {"listing": tool.listing_with_reader, "concerns": list(compatibility.concerns(tool))}
        email = request.POST.get("sample_caller", "").strip().lower() or actor_of(request).email
        try:
            caller = find_actor(user__email=email) if email.isprintable() else None
            if caller is None:
                raise Refused(f"{email} is not an active member.")
            context["dry_run"] = previews.dry_run(tool, sample_arguments(request), caller)
        except Refused as refusal:
            context["refusal"] = refusal
        return context

    def try_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row, actor = self.get_or_404(request, object_id), actor_of(request)
        tool = catalog_for(actor).tools.get(row.name)
        if tool is None:
            messages.error(request, f"The Python function of {row} is not installed, or is not granted to this tenant.")
            return redirect(self.changelist_url())
        form, result = ArgumentsForm(tool, request.POST if request.method == "POST" else None), None
        if form.is_valid():
            try:
                result = previews.try_out(tool.name, form.arguments(), actor)
            except Refused as refusal:
                form.add_error(None, str(refusal))
        if operation := result and result.get("_meta", {}).get(META_KEY):
            return redirect("operation", actor.tenant, operation["id"])
        return show(request, "try", title=f"Try {row}", opts=self.opts, tool=tool, form=form, result=result)

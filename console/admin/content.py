"""What toolsets can hold: edited beside a live preview, and published or withdrawn in bulk."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.contrib.admin.helpers import ActionForm
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import render

from catalog.editing import publishing
from catalog.editing.editor import editing
from catalog.editing.kinds import TOOLS
from catalog.formats import yamltext
from catalog.imports import importing
from catalog.models import Toolset
from console.admin.base import M
from console.admin.documents import DocumentAdmin
from console.forms.fields import names_of
from console.outcomes import report
from console.overload import warn_of_overload
from console.tenancy import author_of
from foundation.problems import Refused
from foundation.text.jsontext import JSON

_FEW = 50


class ToolsetActionForm(ActionForm):
    toolset = forms.ChoiceField(choices=names_of(Toolset, "name", ""), required=False)


class Published(admin.SimpleListFilter):
    title = "toolset"
    parameter_name = "toolset"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("(none)", "None: a draft"), *names_of(Toolset)()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value() == "(none)":
            return queryset.filter(toolsets=None)
        return queryset.filter(toolsets__name=self.value()) if self.value() else queryset


class ContentAdmin(DocumentAdmin[M]):
    own_views = {"preview": "preview/"}
    actions: Any = ("publish", "withdraw")
    action_form = ToolsetActionForm
    list_filter: ClassVar[Any] = (Published,)
    change_form_template = "console/editor.html"
    # Stands in for the name while a new item has none yet.
    unnamed = "unnamed_item"

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related(Prefetch("toolsets", Toolset.objects.only("name")))

    def exposed_in(self, row: Any) -> str:
        return ", ".join(map(str, row.toolsets.all())) or "draft"

    def keys_of(self, selected: QuerySet[M]) -> list[str]:
        return list(selected.values_list(self.kind.key, flat=True))

    @admin.action(description="Publish to the toolset")
    def publish(self, request: HttpRequest, selected: QuerySet[M]) -> None:
        toolset, keys = request.POST.get("toolset", ""), self.keys_of(selected)
        with editing(author_of(request), large=len(keys) > _FEW) as editor:
            reads = importing.accept_read_hints(editor, keys) if self.kind is TOOLS else []
            added = publishing.publish(editor, self.kind, keys, toolset=toolset)
        report(request, keys, added, done=f"Published to {toolset}: {{}}.", skipped=f"Already in {toolset}: {{}}.")
        report(
            request, reads, reads, done="Their server says that these only read, so they are now reads: {}.", skipped=""
        )
        if self.kind is TOOLS:
            warn_of_overload(request, toolset)

    @admin.action(description="Withdraw from the toolset, or from all")
    def withdraw(self, request: HttpRequest, selected: QuerySet[M]) -> None:
        toolset, keys = request.POST.get("toolset", ""), self.keys_of(selected)
        gone = publishing.withdraw(self.kind, keys, toolset=toolset, by=author_of(request))
        done, skipped = (
            f"Withdrawn from {toolset or 'every toolset'}: {{}}.",
            f"Not in {toolset or 'any toolset'}: {{}}.",
        )
        report(request, keys, gone, done=done, skipped=skipped)

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        """What the form holds now, as a dry run of saving it would leave it."""
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        stored = self.get_or_404(request, request.GET["item"]) if request.GET.get("item") else None
        values = request.POST.copy()
        values[self.kind.key] = values.get(self.kind.key) or self.unnamed
        form = self.get_form(request, stored)(values, instance=stored)
        context: JSON = {"form": form}
        if form.is_valid():
            try:
                context |= self.preview(request, form.previewed)
            except Refused as refusal:
                context["refusal"] = refusal
        return render(request, f"console/preview/{self.kind.name}.html", context)

    def preview(self, request: HttpRequest, row: M) -> JSON:
        return {"row": row}


def sample_arguments(request: HttpRequest) -> JSON:
    arguments = yamltext.load(request.POST.get("sample_arguments", ""), exact=True)
    if not isinstance(arguments, dict | None):
        raise Refused("Write the arguments as a mapping, such as: name: checkout")
    return arguments or {}

"""Importing in the console: name a source, look at the preview, pick, and watch it go in."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from catalog.editing.differences import changed_lines
from catalog.formats import yamltext
from catalog.imports import importing, plans
from catalog.imports.offers import Offer
from catalog.imports.plans import Step
from catalog.models import ImportPreview, Toolset
from connectors.models import Connection
from console.pages.base import page_for, show
from console.tenancy import ConsoleRequest, author_of
from foundation.problems import Refused
from gateway.upstream import drift
from gateway.upstream.importing import offers_from
from tenants.models import Role


class SourceForm(forms.Form):
    file = forms.FileField(label="OpenAPI or Swagger file, as JSON or YAML", required=False)
    url = forms.CharField(label="Or its URL", required=False)


@page_for(Role.ADMIN)
def source(request: ConsoleRequest, object_id: int) -> HttpResponse:
    connection = get_object_or_404(Connection.objects.select_related("tenant"), pk=object_id)
    form = (SourceForm if connection.type == "http" else forms.Form)(request.POST or None, request.FILES or None)
    if request.method == "POST" and form.is_valid():
        try:
            steps = plans.plan(connection, _offers(request, connection, **form.cleaned_data))
        except Refused as refusal:
            form.add_error(None, str(refusal))
        else:
            preview = ImportPreview.objects.create(connection=connection, steps=[asdict(step) for step in steps])
            return redirect("import_preview", preview.pk)
    about = "You see a preview first. Nothing reaches a host until you publish it."
    return show(request, "form", title=f"Import from {connection}", form=form, about=about, button="Preview")


def _offers(request: ConsoleRequest, connection: Connection, file: Any = None, url: str = "") -> list[Offer]:
    if connection.type == "mcp":
        offers = offers_from(connection, request.actor)
        drift.compare(connection, offers)
        return offers
    if bool(file) == bool(url):
        raise Refused("Give either a file or a URL.")
    return offers_from(connection, request.actor, file.read(yamltext.MAX_BYTES + 1) if file else url)


@page_for(Role.ADMIN)
def preview(request: ConsoleRequest, object_id: int) -> HttpResponse:
    """What is applied is what this page showed, even if the source has changed again since."""
    stored = get_object_or_404(ImportPreview.objects.select_related("connection"), pk=object_id)
    steps = [Step(**step) for step in stored.steps]
    title, toolsets = f"Import from {stored.connection}", list(Toolset.objects.values_list("name", flat=True))
    if request.method != "POST":
        rows = [(step, changed_lines(step.before, step.after) if step.action == "changed" else None) for step in steps]
        return show(request, "import_preview", title=title, rows=rows, toolsets=toolsets)
    wanted = set(request.POST.getlist("step"))
    picked = [number for number, step in enumerate(steps) if step.can_apply and str(number) in wanted]
    toolset = request.POST.get("publish_to", "") if request.POST.get("publish_to") in toolsets else ""
    total = request.POST.get("total") or str(len(picked))
    done = importing.apply_some(
        stored.connection, [steps[n] for n in picked], by=author_of(request), publish_to=toolset, picked=True
    )
    for step in (step for step in done if not step.can_apply):
        messages.warning(request, str(step))
    if left := picked[len(done) :]:
        # The warnings wait for the last page.
        return show(request, "import_progress", title=title, left=left, total=total, publish_to=toolset, messages=[])
    stored.delete()
    messages.success(
        request, f"Imported, and published to {toolset}." if toolset else "Imported. New items are drafts."
    )
    return redirect("admin:catalog_tool_changelist")

"""Importing in the console: name a source, look at the preview, pick, and watch it go in."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.html import format_html

from catalog.compiled.compatibility import MOST_TOOLS
from catalog.editing import publishing
from catalog.editing.differences import changed_lines
from catalog.editing.editor import NeedsReview
from catalog.imports import importing, plans
from catalog.imports.offers import Offer, listed
from catalog.imports.openapi import archives, files
from catalog.imports.plans import Step
from catalog.models import ImportPreview, Toolset
from connectors.models import Connection
from console.overload import warn_of_overload
from console.pages.base import page_for, show
from console.tenancy import ConsoleRequest, author_of
from foundation.problems import Refused
from gateway.changes import reviews
from gateway.upstream import drift
from gateway.upstream.importing import offers_from
from tenants.models import Role


class SourceForm(forms.Form):
    file = forms.FileField(label="OpenAPI or Swagger file, or a zip or tar archive of its files", required=False)
    url = forms.CharField(label="Or its URL", required=False)
    main = forms.CharField(label="Main file, if the folder or archive has several descriptions", required=False)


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
    most_files = settings.DATA_UPLOAD_MAX_NUMBER_FILES
    return show(request, "import_source", title=f"Import from {connection}", form=form, most_files=most_files)


def _offers(
    request: ConsoleRequest, connection: Connection, file: Any = None, url: str = "", main: str = ""
) -> list[Offer]:
    if connection.type == "mcp":
        offers = offers_from(connection, request.actor)
        drift.compare(connection, offers)
        return offers
    folder = _uploaded_folder(request)
    if sum(map(bool, (file, folder, url))) != 1:
        raise Refused("Give either a file, a folder or a URL.")
    given = file.read(files.MAX_BYTES + 1) if file else folder or url
    return offers_from(connection, request.actor, given, main=main)


def _uploaded_folder(request: ConsoleRequest) -> dict[str, bytes]:
    """Django keeps only a file's name, so the page sends the paths beside the files."""
    uploads: list[Any] = request.FILES.getlist("folder")
    paths = request.POST.getlist("path")
    if len(paths) != len(uploads):
        raise Refused("The folder came without its files' paths. Upload a zip or tar archive of it.")
    return archives.collect(archives.Entry(p, file.size, file.open) for p, file in zip(paths, uploads, strict=True))


@page_for(Role.ADMIN)
def preview(request: ConsoleRequest, object_id: int) -> HttpResponse:
    """What is applied is what this page showed, even if the source has changed again since."""
    stored = get_object_or_404(ImportPreview.objects.select_related("connection"), pk=object_id)
    steps = [Step(**step) for step in stored.steps]
    title, toolsets = f"Import from {stored.connection}", list(Toolset.objects.values_list("name", flat=True))
    if request.method != "POST":
        rows = [(step, changed_lines(step.before, step.after) if step.action == "changed" else None) for step in steps]
        counts = Counter(step.action for step in steps)
        totals = {
            "counts": ", ".join(f"{count:,} {action}" for action, count in counts.items()),
            "noted": sum(bool(step.all_notes) for step in steps),
            "most_tools": MOST_TOOLS if sum(s.can_apply and s.kind == "tool" for s in steps) > MOST_TOOLS else None,
        }
        return show(request, "import_preview", title=title, rows=rows, toolsets=toolsets, **totals)
    wanted = set(request.POST.getlist("step"))
    picked = [number for number, step in enumerate(steps) if step.can_apply and str(number) in wanted]
    picked.sort(key=lambda number: importing.order(steps[number]))
    toolset = request.POST.get("publish_to", "") if request.POST.get("publish_to") in toolsets else ""
    total = request.POST.get("total") or str(len(picked))
    if toolset and picked and request.POST.get("search"):
        publishing.let_hosts_search(toolset, by=author_of(request))
    chosen, by = [steps[number] for number in picked], author_of(request)
    done = importing.apply_some(
        stored.connection, chosen, by=by, publish_to=toolset, picked=True, propose=partial(_propose, request)
    )
    for step in (step for step in done if not step.can_apply and step.action != "waiting"):
        messages.warning(request, str(step))
    saved = _count(request.POST.get("saved", "")) + sum(step.can_apply for step in done)
    if unversioned := [step.key for step in done if step.lacks_version]:
        messages.warning(request, f"Saved without a version, as its read was not imported: {listed(unversioned)}.")
    if left := picked[len(done) :]:
        # The warnings wait for the last page.
        return show(
            request,
            "import_progress",
            title=title,
            left=left,
            total=total,
            saved=saved,
            publish_to=toolset,
            messages=[],
        )
    stored.delete()
    if saved:
        what = f"Imported {saved:,} item{'s' * (saved > 1)}"
        messages.success(
            request, f"{what}, and published to {toolset}." if toolset else f"{what}. New ones are drafts."
        )
    else:
        messages.warning(request, "Nothing was imported.")
    if toolset:
        warn_of_overload(request, toolset)
    return redirect("admin:catalog_tool_changelist")


def _count(text: str) -> int:
    return int(text[:9]) if text.isdecimal() else 0


def _propose(request: ConsoleRequest, held: NeedsReview) -> None:
    tools = listed([change.key for change in held.changes if change.kind == "tool"])
    try:
        path = reviews.propose(held, request.actor).summary.path
    except Refused as refusal:
        messages.error(request, f"Not imported: {tools}. {refusal}")
    else:
        words = 'Not imported yet: {}. <a href="{}">That change</a> waits for a second admin.'
        messages.warning(request, format_html(words, tools, path))

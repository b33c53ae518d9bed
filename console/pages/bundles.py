"""Files in and out: the tenant's bundle, and Markdown files as runbooks. An upload is shown as a diff first."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from catalog.editing import bundles, uploads
from catalog.editing.differences import changed_lines
from catalog.formats import yamltext
from catalog.imports import markdown
from catalog.models import Upload
from console.downloads import attachment
from console.pages.base import page_for, show
from console.tenancy import ConsoleRequest, author_of
from foundation.problems import Refused
from foundation.text.display import shorten
from gateway.changes.impact import Observer
from tenants.models import Role


class BundleForm(forms.Form):
    file = forms.FileField(label="Bundle, as YAML or JSON")
    prune = forms.BooleanField(label="Also delete whatever the file does not list", required=False)


@page_for(Role.ADMIN)
def page(request: ConsoleRequest) -> HttpResponse:
    form = BundleForm(request.POST or None, request.FILES or None, label_suffix="")
    refusal = None
    if form.is_valid():
        try:
            source = form.cleaned_data["file"].read(yamltext.MAX_BYTES + 1)
            return redirect("upload", uploads.stage(source, prune=form.cleaned_data["prune"], by=author_of(request)).pk)
        except Refused as error:
            refusal = error
    return show(request, "bundle", title="Bundle", form=form, refusal=refusal)


@page_for(Role.ADMIN)
def download(request: ConsoleRequest) -> HttpResponse:
    return attachment(bundles.export(by=author_of(request)), f"{request.actor.tenant}.yaml", "application/yaml")


@page_for(Role.ADMIN)
def import_markdown(request: ConsoleRequest) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        files = request.FILES.getlist("files")
        # Django keeps only a file's name, so for a folder the page sends the paths beside the files.
        paths = request.POST.getlist("path")
        named = list(zip(paths if len(paths) == len(files) else [str(file.name) for file in files], files, strict=True))
        chosen = [(path, file) for path, file in named if markdown.is_markdown(path)]
        if left_out := [
            *request.POST.getlist("left_out"),
            *(path for path, _ in named if not markdown.is_markdown(path)),
        ]:
            messages.warning(request, f"Left out, as hidden or not Markdown: {shorten(', '.join(left_out), 500)}")
        try:
            if sum(file.size or 0 for _, file in chosen) > yamltext.MAX_BYTES:
                raise Refused(f"The files are larger than {yamltext.MAX_BYTES // 2**20} MB together.")
            bundle, dropped = markdown.as_bundle((path, file.read()) for path, file in chosen)
            if dropped:
                messages.warning(request, f"Left out of the front matter: {shorten(', '.join(dropped), 500)}")
            return redirect("upload", uploads.stage(bundle, prune=False, by=author_of(request)).pk)
        except Refused as error:
            refusal = error
    return show(request, "markdown", title="Import runbooks", refusal=refusal, most=markdown.MAX_FILES)


@page_for(Role.ADMIN)
def review(request: ConsoleRequest, object_id: int) -> HttpResponse:
    upload, by = get_object_or_404(Upload, pk=object_id, author=request.actor.email), author_of(request)
    try:
        if request.method == "POST":
            changes = uploads.accept(upload, shown=request.POST.get("shown", ""), by=by)
            messages.success(request, f"{len(changes)} change{'s' * (len(changes) != 1)} made.")
            only_runbooks = {change.kind for change in changes} == {"runbook"}
            return redirect("admin:catalog_runbook_changelist" if only_runbooks else "bundle")
        changes = uploads.preview(upload, by=by, observe=(observer := Observer()).watching)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(request.path if request.method == "POST" else "bundle")
    rows = [(change, changed_lines(change.before, change.after)) for change in changes]
    shown = uploads.fingerprint(changes)
    return show(request, "upload", title="Review the changes", rows=rows, shown=shown, impact=observer.impact())

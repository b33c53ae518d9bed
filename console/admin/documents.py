"""The admin views of a curated item: list, edit, delete, history. `catalog.editing.editor` does all the storing."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect, render

from catalog.editing import history
from catalog.editing.differences import changed_lines
from catalog.editing.editor import editing
from catalog.editing.kinds.base import Kind
from console.admin.base import ConsoleAdmin, M
from console.forms.documents import DocumentForm
from console.pages.base import show
from console.tenancy import author_of
from foundation.problems import Refused
from gateway.changes.impact import impact_of
from tenants.models import Role

_VERSIONS_PER_PAGE = 20


class DocumentAdmin(ConsoleAdmin[M]):
    roles = (Role.ADMIN,)
    views: tuple[str, ...] = ("changelist", "add", "change", "delete", "history")
    form: type[DocumentForm]
    # Whether its form shows what saving would do to recent calls and waiting requests.
    shows_impact = False

    @property
    def all_own_views(self) -> dict[str, str]:
        return self.own_views | ({"impact": "impact/"} if self.shows_impact else {})

    @property
    def kind(self) -> Kind[Any, Any]:
        return self.form.kind

    def has_add_permission(self, request: HttpRequest) -> bool:
        return "add" in self.views and self.may_enter(request)

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self.may_enter(request)

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return "delete" in self.views and self.may_enter(request)

    def get_queryset(self, request: HttpRequest) -> Any:
        return self.kind.rows()

    def get_form(self, request: HttpRequest, obj: M | None = None, change: bool = False, **kwargs: Any) -> Any:
        meta = type("Meta", (), {"model": self.model, "fields": ()})
        return type(self.form.__name__, (self.form,), {"Meta": meta, "author": author_of(request)})

    def get_fieldsets(self, request: HttpRequest, obj: M | None = None) -> Any:
        names: Any = [name for name in self.form.declared_fields if name != "opened_version"]
        return [
            *(self.fieldsets or [(None, {"fields": names})]),
            (None, {"fields": ["opened_version"], "classes": ["hidden"]}),
        ]

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not self.may_enter(request):
            raise PermissionDenied
        return self._reporting_refusals(super().changeform_view, request, *args, **kwargs)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | {"shows_impact": self.shows_impact}, *args, **kwargs)

    def impact_view(self, request: HttpRequest) -> HttpResponse:
        """For the form as it stands. Nothing is saved."""
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        stored = self.get_or_404(request, request.GET["item"]) if request.GET.get("item") else None
        form = self.get_form(request, stored)(request.POST, instance=stored)
        context: dict[str, Any] = {"form": form}
        try:
            context["impact"] = impact_of(form.put_with, author_of(request)) if form.is_valid() else None
        except Refused as refusal:
            context["refusal"] = refusal
        return render(request, "console/preview/impact.html", context)

    def render_delete_form(self, request: HttpRequest, context: dict[str, Any]) -> Any:
        if self.shows_impact and not context["protected"]:
            context["impact"] = impact_of(
                lambda editor: editor.remove_all(self.kind, [context["object"]]), author_of(request)
            )
        return super().render_delete_form(request, context)

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        return form.put()

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        """`save_form` has done it."""

    save_related = save_model

    def construct_change_message(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        opened = request.POST.get("opened_version", "")[:9]
        try:
            with editing(author_of(request), dry_run=True) as editor:
                editor.remove_all(self.kind, objs, expected_version=int(opened) if opened.isdecimal() else None)
        except Refused as refusal:
            return [str(row) for row in objs], {}, set(), [str(refusal)]
        return [str(row) for row in objs], {}, set(), []

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        self.delete_queryset(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        with editing(author_of(request)) as editor:
            editor.remove_all(self.kind, queryset)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return self._reporting_refusals(super().delete_view, request, *args, **kwargs)

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        return self._reporting_refusals(super().response_action, request, *args, **kwargs)

    def _reporting_refusals(self, view: Callable[..., Any], request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """For when someone else saves between a form's check and its save."""
        try:
            return view(request, *args, **kwargs)
        except Refused as refusal:
            messages.error(request, str(refusal))
            return redirect(request.path)

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.get_or_404(request, object_id)
        if request.method == "POST":
            self._restore(request, row)
            return redirect(request.path)
        versions = history.versions_of(self.kind, self.kind.key_of(row))
        if (before := request.GET.get("before", "")).isdecimal():
            versions = versions.filter(number__lt=int(before[:9]))
        latest = list(versions[: _VERSIONS_PER_PAGE + 1])
        shown = {v: v.document and self.kind.for_log(v.document) for v in latest}
        entries = [
            (v, changed_lines(shown[older] if older else None, shown[v]))
            for v, older in zip(latest[:_VERSIONS_PER_PAGE], [*latest[1:], None], strict=False)
        ]
        older = latest[-2].number if len(latest) > _VERSIONS_PER_PAGE else None
        return show(
            request, "history", title=f"History of {row}", opts=self.opts, object=row, entries=entries, older=older
        )

    def _restore(self, request: HttpRequest, row: M) -> None:
        try:
            wanted, opened = (int(request.POST.get(name, "")[:9]) for name in ("restore", "opened_version"))
        except ValueError:
            raise Http404 from None
        try:
            history.restore(self.kind, self.kind.key_of(row), wanted, by=author_of(request), expected_version=opened)
        except Refused as refusal:
            messages.error(request, f"Version {wanted} cannot be restored. {refusal}")
        else:
            messages.success(request, f"Version {wanted} is restored.")

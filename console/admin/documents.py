"""Editing a curated item. A form only builds the item's document; `catalog.editing` checks and stores it."""

import textwrap
from typing import Any, ClassVar

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from catalog import yamltext
from catalog.differences import changed_lines
from catalog.editing import editing
from catalog.kinds.base import Author, Kind
from catalog.models import Version
from console.admin.base import ConsoleAdmin, M
from console.tenancy import author_of
from foundation.jsontext import JSON
from foundation.problems import Invalid, Problem, Refused
from tenants.models import Role


class LongText(forms.CharField):
    def __init__(self, *, rows: int = 3, code: bool = False, required: bool = False, **options: Any) -> None:
        attrs = {"rows": rows} | ({"class": "code", "spellcheck": "false"} if code else {})
        super().__init__(widget=forms.Textarea(attrs), required=required, strip=False, **options)

    def to_python(self, value: Any) -> Any:
        return str(super().to_python(value)).replace("\r\n", "\n")


class YamlField(LongText):
    def __init__(self, *, rows: int = 6, **options: Any) -> None:
        super().__init__(rows=rows, code=True, **options)

    def prepare_value(self, value: Any) -> Any:
        return value if isinstance(value, str | None) else textwrap.dedent(yamltext.dump(value))

    def clean(self, value: Any) -> Any:
        try:
            return yamltext.load(super().clean(value))
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None


def secret_field(**options: Any) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), **options)


def relay_field(help_text: str) -> forms.MultipleChoiceField:
    features = [(name, name) for name in ("logging", "roots", "sampling")]
    return forms.MultipleChoiceField(
        choices=features, required=False, widget=forms.CheckboxSelectMultiple, help_text=help_text
    )


class DocumentForm(forms.ModelForm[Any]):
    kind: ClassVar[Kind[Any, Any]]
    # Where a field goes in the document, if not at the top under its own name.
    places: ClassVar[dict[str, tuple[str, ...]]] = {}
    author: Author

    opened_version = forms.IntegerField(widget=forms.HiddenInput, initial=0)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.instance._state.adding:
            self.initial = self.from_document(self.kind.document(self.instance))
            self.initial["opened_version"] = self.instance.version
            self.fields[self.kind.key].disabled = True

    def _place(self, name: str) -> tuple[str, ...]:
        return self.places.get(name, (name,))

    def from_document(self, document: JSON) -> dict[str, Any]:
        values = {}
        for name in self.fields:
            value: Any = document
            for step in self._place(name):
                value = value.get(step) if isinstance(value, dict) else None
            if value is not None:
                values[name] = value
        return values

    def document(self) -> JSON:
        document: JSON = {}
        for name, value in self.cleaned_data.items():
            if name != "opened_version" and value not in (None, "", []):
                *parents, last = self._place(name)
                holder = document
                for step in parents:
                    holder = holder.setdefault(step, {})
                holder[last] = value
        return document

    def put(self, *, dry_run: bool = False) -> Any:
        with editing(self.author, dry_run=dry_run) as editor:
            return editor.put(self.kind, self.document(), expected_version=self.cleaned_data["opened_version"])

    def clean(self) -> dict[str, Any]:
        if not self.errors:
            try:
                self.put(dry_run=True)
            except Invalid as error:
                for problem in error.problems:
                    self._report(problem)
            except Refused as refusal:
                self.add_error(None, str(refusal))
        return self.cleaned_data

    def _report(self, problem: Problem) -> None:
        for name in self.fields:
            place = self._place(name)
            if problem.place[: len(place)] == place:
                return self.add_error(name, str(Problem(problem.place[len(place) :], problem.message)))
        return self.add_error(None, str(problem))

    def _post_clean(self) -> None:
        """The instance is only read. `put` finds and saves its own."""


class DocumentAdmin(ConsoleAdmin[M]):
    roles = (Role.ADMIN,)
    views: tuple[str, ...] = ("changelist", "add", "change", "delete", "history")
    form: type[DocumentForm]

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
        try:
            return super().changeform_view(request, *args, **kwargs)
        except Refused as refusal:
            # Someone else saved between this form's check and its save.
            messages.error(request, str(refusal))
            return redirect(request.path)

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        return form.put()

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        """`save_form` has done it."""

    save_related = save_model

    def construct_change_message(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        obstacles = []
        for row in objs:
            try:
                with editing(author_of(request), dry_run=True) as editor:
                    editor.remove(self.kind, self.kind.key_of(row))
            except Refused as refusal:
                obstacles.append(str(refusal))
        return [str(row) for row in objs], {}, set(), obstacles

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        with editing(author_of(request)) as editor:
            editor.remove(self.kind, self.kind.key_of(obj))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        if not self.may_enter(request):
            raise PermissionDenied
        row = self.get_object(request, object_id)
        if row is None:
            raise Http404
        versions = Version.objects.filter(kind=self.kind.name, key=self.kind.key_of(row)).order_by("-number")
        if request.method == "POST":
            self._restore(request, versions)
            return redirect(request.path)
        latest = list(versions[:51])
        entries = [
            (v, changed_lines(older.document if older else None, v.document))
            for v, older in zip(latest, [*latest[1:], None], strict=True)
        ]
        context = {"title": f"History of {row}", "opts": self.opts, "object": row, "entries": entries[:50]}
        return TemplateResponse(request, "console/history.html", self.admin_site.each_context(request) | context)

    def _restore(self, request: HttpRequest, versions: Any) -> None:
        try:
            wanted, opened = (int(request.POST.get(name, "")) for name in ("restore", "opened_version"))
            document = versions.get(number=wanted, document__isnull=False).document
        except (ValueError, Version.DoesNotExist):
            raise Http404 from None
        try:
            with editing(author_of(request)) as editor:
                editor.put(self.kind, self.kind.for_admins(document), expected_version=opened)
        except Refused as refusal:
            messages.error(request, f"Version {wanted} cannot be restored. {refusal}")
        else:
            messages.success(request, f"Version {wanted} is restored.")

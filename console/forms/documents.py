"""A form only builds an item's document. `catalog.editing.editor` checks and stores it."""

from typing import Any, ClassVar

from django import forms

from catalog.editing.editor import Editor, editing
from catalog.editing.kinds.base import Author, Kind
from foundation.problems import Invalid, Problem, Refused
from foundation.text.jsontext import JSON


class DocumentForm(forms.ModelForm[Any]):
    kind: ClassVar[Kind[Any, Any]]
    # Where a field goes in the document, if not at the top under its own name.
    places: ClassVar[dict[str, tuple[str, ...]]] = {}
    author: Author
    # Once the form is valid: the row as saving would leave it.
    previewed: Any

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
            return self.put_with(editor)

    def put_with(self, editor: Editor) -> Any:
        return editor.put(self.kind, self.document(), expected_version=self.cleaned_data["opened_version"])

    def clean(self) -> dict[str, Any]:
        if not self.errors:
            try:
                self.previewed = self.put(dry_run=True)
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

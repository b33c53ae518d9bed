"""A form only builds an item's document, from fields or from YAML. `catalog.editing.editor` checks and stores it.

The fields are written over the document that the form was opened with, so what they do not show is kept.
"""

import copy
import json
from typing import Any, ClassVar

from django import forms

from catalog.editing.editor import Editor, editing
from catalog.editing.kinds.base import Author, Kind
from catalog.formats import yamltext
from catalog.formats.specs import REQUIRED
from console.forms.fields import LongText
from console.forms.rows import Conditions, Rows, holds, set_at, value_at
from console.forms.wording import in_words
from foundation.problems import FieldPath, Invalid, Problem, Refused
from foundation.text.jsontext import JSON

YAML, SWITCH = "yaml", "_switch"
HIDDEN_FIELDS = ("opened_version", "opened_with")
_SECRET_NEEDED = "a secret is needed here. A stored one is not kept when the address or the kind of credential changes"


class DocumentForm(forms.ModelForm[Any]):
    kind: ClassVar[Kind[Any, Any]]
    # Where a field goes in the document, if not at the top under its own name.
    places: ClassVar[dict[str, tuple[str, ...]]] = {}
    # The fields that apply only while others have certain values.
    shown_if: ClassVar[dict[str, Conditions]] = {}
    # Whether an empty field must be in the document too, because a missing key would keep its value.
    spells_out: ClassVar[bool] = False
    has_yaml_view: ClassVar[bool] = True
    # Whether saving it can touch thousands of rows.
    is_large: ClassVar[bool] = False
    author: Author
    # Once the form is valid: the row as saving would leave it.
    previewed: Any
    has_saved = False

    opened_version = forms.IntegerField(widget=forms.HiddenInput, initial=0)
    # The document that the fields started from, if it came from the YAML view and so is not the stored one.
    opened_with = forms.JSONField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_new, self._all_fields, self._is_switching = self.instance._state.adding, self.fields, False
        self._opened: JSON = {}
        if not self._is_new:
            self._opened = self.kind.for_later(self.kind.for_admins(self.kind.document(self.instance)))
            self.initial = {"opened_version": self.instance.version}
            self.fields[self.kind.key].disabled = True
        for name, conditions in self.shown_if.items():
            self.fields[name].widget.attrs["data-shown-if"] = json.dumps(conditions)
        if YAML in self.data:
            self._show_yaml()
        else:
            carried = self._carried()
            self._show_fields(self._opened if carried is None else carried)
        if SWITCH in self.data:
            self._switch()

    @property
    def shows_yaml(self) -> bool:
        return YAML in self.fields

    def _carried(self) -> JSON | None:
        try:
            document = self.fields["opened_with"].clean(self.data.get("opened_with"))
            return None if document is None else self._showable(document)
        except (forms.ValidationError, Invalid):
            return None

    def _showable(self, document: Any) -> JSON:
        """It may be unfinished, but must have the shape that the fields expect."""
        try:
            self.kind.spec.parse(document)
        except Invalid as error:
            if problems := [problem for problem in error.problems if problem.message != REQUIRED]:
                raise Invalid(problems) from None
        return dict(document)

    def _show_yaml(self) -> None:
        about = "The item as a bundle writes it. Stored secrets are left out, and stay as they are."
        field = LongText(label="YAML", rows=28, code=True, required=True, help_text=about)
        self.fields = {YAML: field, **{name: self._all_fields[name] for name in HIDDEN_FIELDS}}

    def _show_fields(self, document: JSON) -> None:
        self.fields, self._base = self._all_fields, document
        for name, field in self.fields.items():
            value = value_at(document, self._place(name))
            if isinstance(field, Rows):
                field.stored = value
            elif value is not None:
                self.initial[name] = value
                if type(field) is forms.ChoiceField and not field.valid_value(value):
                    field.choices = [*field.widget.choices, (value, value)]
        self.initial.update(self.initial_for(document) if document else {})

    def initial_for(self, document: JSON) -> JSON:
        """For the fields whose values are not simply those at their places."""
        return {}

    def _switch(self) -> None:
        """Show what was typed in the other view. If it has a mistake that cannot be carried over, stay."""
        self._is_switching, was_yaml = True, self.shows_yaml
        required = {name: field.required for name, field in self.fields.items()}
        for field in self.fields.values():
            field.required = False
        is_whole = self.is_valid()
        for name, field in self.fields.items():
            field.required = required[name]
        if not is_whole:
            self._is_switching = False
            return
        document = self.document()
        self.initial = {"opened_version": self.cleaned_data["opened_version"]}
        if was_yaml:
            self._show_fields(document)
            self.initial["opened_with"] = document
        else:
            self._show_yaml()
            self.initial[YAML] = yamltext.dump(document)
        self.is_bound, self._errors = False, None
        self._bound_fields_cache: JSON = {}

    def _place(self, name: str) -> tuple[str, ...]:
        return self.places.get(name, (name,))

    def state(self, name: str, value: Any) -> str:
        """What `shown_if` compares for this field's value."""
        return str(value or "").strip()

    def _is_shown(self, name: str, *, at_first: bool = False) -> bool:
        def state(other: str) -> str:
            return self.state(other, self[other].initial if at_first else self[other].data)

        return holds(self.shown_if.get(name, {}), state)

    def _clean_fields(self) -> None:
        every = self.fields
        self.fields = {name: field for name, field in every.items() if self._is_shown(name)}
        super()._clean_fields()  # type: ignore[misc]
        self.fields = every

    def document(self) -> JSON:
        if self.shows_yaml:
            document = yamltext.load(self.cleaned_data[YAML]) or {}
            if not (self._is_new or value_at(document, (self.kind.key,)) == self.kind.key_of(self.instance)):
                raise Invalid.at(self.kind.key, message=f"this must stay {self.kind.key_of(self.instance)}")
            return self._showable(document)
        return self.from_fields()

    def from_fields(self) -> JSON:
        document = copy.deepcopy(self._base)
        for name in (name for name in self.fields if name not in HIDDEN_FIELDS):
            place, value = self._place(name), self.cleaned_data.get(name)
            if not self._is_shown(name):
                if self._is_shown(name, at_first=True):
                    set_at(document, place, None)
            elif name in self.changed_data or value_at(document, place) is None:
                is_empty = value in (None, "", [], {}) or value is False
                set_at(document, place, None if is_empty and not self.spells_out else value)
        return document

    def put(self, *, dry_run: bool = False) -> Any:
        with editing(self.author, dry_run=dry_run, large=self.is_large) as editor:
            row = self.put_with(editor)
        self.has_saved = bool(editor.changes) and not dry_run
        return row

    def put_with(self, editor: Editor) -> Any:
        return editor.put(self.kind, self.document(), expected_version=self.cleaned_data["opened_version"])

    def clean(self) -> dict[str, Any]:
        try:
            if self.errors:
                pass
            elif self._is_switching:
                self.document()
            else:
                self.previewed = self.put(dry_run=True)
                self._require_secrets()
        except Invalid as error:
            self._report_all(error)
        except Refused as refusal:
            self.add_error(None, str(refusal))
        return self.cleaned_data

    def _require_secrets(self) -> None:
        """A form does not leave an item without a secret that it needs, unless it was already so."""
        before = {} if self._is_new else self.kind.secrets(self.instance)
        after = self.kind.secrets(self.previewed)
        if missing := [place for place, is_held in after.items() if not is_held and before.get(place, True)]:
            raise Invalid([Problem(place, _SECRET_NEEDED) for place in missing])

    def dropped_secrets(self, saved: Any) -> list[FieldPath]:
        before = {} if self._is_new else self.kind.secrets(self.instance)
        return [place for place, is_held in before.items() if is_held and place not in self.kind.secrets(saved)]

    def _report_all(self, error: Invalid) -> None:
        if not self.shows_yaml:
            for problem in error.problems:
                self._report(problem)
        else:
            has_lines = any(problem.line or not problem.place for problem in error.problems)
            located = error if has_lines else yamltext.with_lines(error, self.cleaned_data[YAML])
            self.add_error(YAML, list(map(str, located.problems)))

    def _report(self, problem: Problem) -> None:
        shown = {name: self._place(name) for name in self.fields if self._is_shown(name)}
        labels = {place[-1]: self[name].label for name, place in reversed(shown.items())}
        holding = [name for name, place in shown.items() if problem.place[: len(place)] == place]
        inside = [
            name for name, place in shown.items() if problem.place and place[: len(problem.place)] == problem.place
        ]
        if not (holding or inside):
            where = " Change it in the YAML view." * bool(problem.place)
            return self.add_error(None, f"{problem}.{where}" if where else f"{in_words(problem.message, labels)}.")
        name = (holding or inside)[0]
        field, rest = self.fields[name], problem.place[len(shown[name]) :]
        labels |= {cell.place[0]: cell.label for cell in getattr(field, "cells", ())}
        message = in_words(problem.message, labels)
        at_row = field.at(rest, message) if isinstance(field, Rows) else None
        return self.add_error(name, at_row or f"{message[:1].upper()}{message[1:]}.")

    def _post_clean(self) -> None:
        """The instance is only read. `put` finds and saves its own."""

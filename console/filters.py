"""Filters on the audit log, approvals and operations. The console and the API take the same ones."""

from datetime import datetime
from typing import Any, ClassVar

from django import forms
from django.db.models import QuerySet

from approvals.models import BrokenGlass, Decision
from audit.actions import Action
from gateway.models import Status

_BROKE_GLASS = "broke_glass"
_OUTCOMES = (*Status.values, "refused", "invalid", "not_found", "stopped", "asking", "not_connected", "session_lost")


def _one_of(values: Any, label: str | None = None) -> forms.ChoiceField:
    choices = [("", "Any"), *((value, value.replace("_", " ")) for value in values)]
    return forms.ChoiceField(label=label, choices=choices, required=False)


def _moment(label: str) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local", "step": 1})
    return forms.DateTimeField(label=label, required=False, widget=widget, validators=[_within_reason])


def _within_reason(moment: datetime) -> None:
    if not 1900 < moment.year < 9999:
        raise forms.ValidationError("This date is out of range.")


class Filter(forms.Form):
    """Each filter matches a whole value, so that an index can serve it."""

    lookups: ClassVar[dict[str, str]]
    time: ClassVar[str] = "created_at"

    actor = forms.CharField(required=False)
    client = forms.CharField(label="Client ID", required=False)
    tool = forms.CharField(required=False)
    target = forms.CharField(required=False)
    decision = _one_of([*Decision.Kind.values, _BROKE_GLASS])
    outcome = _one_of(Status.values)
    since = _moment("From (UTC)")
    until = _moment("Before (UTC)")

    def clean_actor(self) -> str:
        return str(self.cleaned_data["actor"]).lower()

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        for name, value in self.given.items():
            rows = self.narrow_by(rows, name, value)
        return rows

    def narrow_by(self, rows: QuerySet[Any], name: str, value: Any) -> QuerySet[Any]:
        lookups = self.lookups | {"since": f"{self.time}__gte", "until": f"{self.time}__lt"}
        return self.decided(rows, value) if name == "decision" else rows.filter(**{lookups[name]: value})

    def decided(self, rows: QuerySet[Any], kind: str) -> QuerySet[Any]:
        """An operation and its approval have the same id."""
        decided = BrokenGlass.objects.all() if kind == _BROKE_GLASS else Decision.objects.filter(kind=kind)
        return rows.filter(pk__in=decided.values("approval"))


class OperationFilter(Filter):
    cause = _one_of(("lost_reply", "reported_error"), label="Unknown after a")

    lookups = {
        "actor": "actor__email",
        "client": "client_id",
        "tool": "tool",
        "target": "target",
        "outcome": "status",
    }

    def narrow_by(self, rows: QuerySet[Any], name: str, value: Any) -> QuerySet[Any]:
        if name == "cause":
            return rows.filter(status=Status.UNKNOWN, is_plan=False, reported_error=value == "reported_error")
        return super().narrow_by(rows, name, value)


class ApprovalFilter(Filter):
    lookups = {name: f"operation__{lookup}" for name, lookup in OperationFilter.lookups.items()}


class EventFilter(Filter):
    time = "at"
    lookups = {name: name for name in ("action", "actor", "client", "target", "outcome")} | {"tool": "subject"}

    action = forms.CharField(required=False)
    tool = forms.CharField(label="Tool or item", required=False)
    outcome = _one_of(_OUTCOMES)

    def decided(self, rows: QuerySet[Any], kind: str) -> QuerySet[Any]:
        actions = {Decision.Kind.CONFIRMED.value: Action.OPERATION_CONFIRMED, _BROKE_GLASS: Action.GLASS_BROKEN}
        return rows.filter(action=actions.get(kind, Action.APPROVAL_DECIDED), outcome=kind)

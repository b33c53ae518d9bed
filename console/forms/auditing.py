"""The parameters of the auditor's reports. The console and the API take the same ones."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from console.forms.moments import MomentField

_USUAL_DAYS = 30


class ReachForm(forms.Form):
    member = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any part of an address"}))
    tool = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any part of a name"}))


class UnusedForm(forms.Form):
    days = forms.IntegerField(
        label="Not used for this many days",
        required=False,
        min_value=1,
        max_value=3650,
        widget=forms.NumberInput({"placeholder": _USUAL_DAYS}),
    )

    @property
    def since(self) -> datetime:
        return timezone.now() - timedelta(days=self.cleaned_data["days"] or _USUAL_DAYS)


class PeriodForm(forms.Form):
    since = MomentField("From", required=True)
    until = MomentField("Before")

    @property
    def period(self) -> tuple[datetime, datetime]:
        return self.cleaned_data["since"], self.cleaned_data["until"] or timezone.now()

    def clean(self) -> dict[str, Any]:
        if not self.errors and self.period[0] >= self.period[1]:
            self.add_error("until", "The period must end after it begins. For one day, give the next day here.")
        return self.cleaned_data

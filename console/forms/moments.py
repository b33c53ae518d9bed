"""A point in time, given as a date with or without a time of day."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.utils.dateparse import parse_datetime
from django.utils.html import format_html
from django.utils.safestring import SafeString


class _DateAndTime(forms.DateInput):
    """One parameter holds the whole value, unless the page's second box adds a time of day to it."""

    input_type = "date"
    label = ""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        day, clock = data.get(name), data.get(f"{name}_time")
        return f"{day}T{clock}" if clock else day

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        try:
            moment = parse_datetime(str(value or ""))
            moment = moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            moment = None
        clock = moment.time().isoformat("seconds").removesuffix(":00") if moment and moment.time() != time() else ""
        return format_html(
            '<span class="moment">{}<input type="time" name="{}_time" value="{}" step="{}" '
            'aria-label="{}: time of day, optional"></span>',
            super().render(name, moment and moment.date().isoformat(), attrs, renderer),
            *(name, clock, 1 if clock.count(":") > 1 else 60, self.label),
        )


def _within_reason(moment: datetime) -> None:
    if not 1900 < moment.year < 9999:
        raise forms.ValidationError("This date is out of range.")


class MomentField(forms.DateTimeField):
    default_error_messages = {"invalid": "Give a date, such as 2027-01-31. A time of day is optional."}

    def __init__(self, label: str, *, required: bool = False) -> None:
        widget = _DateAndTime()
        widget.label = label
        super().__init__(label=f"{label} (UTC)", required=required, widget=widget, validators=[_within_reason])

"""A position in a long list, as the `after` parameter of a page."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.http import Http404, HttpRequest

from console.forms.moments import MomentField
from foundation.db.paging import Position


def as_parameter(row: Any, time: str) -> str:
    return f"{getattr(row, time).isoformat()}_{row.pk}"


def position_in(request: HttpRequest, model: type[models.Model]) -> Position | None:
    if not request.GET.get("after"):
        return None
    moment, _, key = request.GET["after"].partition("_")
    try:
        return MomentField("").clean(moment or "?"), model._meta.pk.to_python(key)
    except ValidationError:
        raise Http404 from None

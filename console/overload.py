"""Telling an admin who has published more tools than a host can take."""

from django.contrib import messages
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from catalog.editing import publishing
from catalog.models import Toolset


def warn_of_overload(request: HttpRequest, toolset: str) -> None:
    if warning := overload_warning(toolset):
        messages.warning(request, warning)


def overload_warning(toolset: str) -> str:
    if overload := publishing.overload(toolset):
        url = reverse("admin:catalog_toolset_change", args=[Toolset.objects.get(name=toolset).pk])
        offer = '{} <a href="{}">Turn on search for {}</a>, so that hosts find its tools as they need them.'
        return format_html(offer, overload, url, toolset)
    return ""

"""What the console's own pages share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.template.response import TemplateResponse
from django.views.decorators.cache import never_cache

from console.repeats import keep_for_reloads
from console.tenancy import actor_of

View = Callable[..., HttpResponseBase]


def page_for(*roles: str) -> Callable[[View], View]:
    """With no role named, it is for every member."""

    def guard(view: View) -> View:
        @never_cache
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if roles and not actor_of(request).has_role(*roles):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        return guarded

    return guard


def show(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    return TemplateResponse(request, f"console/{template}.html", admin.site.each_context(request) | context)


def show_once(request: HttpRequest, made: dict[str, Any], *, title: str, onward: str) -> HttpResponse:
    """New secrets. They are in no session or message, and only a reload of this page shows them again."""
    return keep_for_reloads(show(request, "form", title=title, shown_once=made, onward=onward))

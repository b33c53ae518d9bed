from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver

# The sidebar, by what people come to do. Each role sees only the entries that it may open.
_SECTIONS = {
    "Activity": ("approval", "operation", "event"),
    "Catalog": ("tool", "runbook", "prompt", "toolset", "connection"),
    "People": ("member", "group", "serviceaccount", "authorization"),
    "Tenant": ("tenant", "identityprovider", "client", "webhook", "notification"),
}


class ConsoleSite(admin.AdminSite):
    site_header = site_title = "Signalbox"
    index_title = "Overview"
    site_url = None
    empty_value_display = "—"

    def has_permission(self, request: HttpRequest) -> bool:
        return hasattr(request, "actor")

    # There is one way in and out, through allauth, so the admin's own pages cannot bypass its checks.

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:index")

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_logout")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        return redirect("admin:index")

    def get_urls(self) -> list[URLPattern | URLResolver]:
        unused = ("view_on_site", "password_change_done", "autocomplete")
        return [url for url in super().get_urls() if getattr(url, "name", None) not in unused]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        models = {m["object_name"].lower(): m for app in super().get_app_list(request) for m in app["models"]}
        sections = {title: [models[name] for name in names if name in models] for title, names in _SECTIONS.items()}
        return [{"name": title, "models": entries} for title, entries in sections.items() if entries]

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        from console.pages.overview import overview

        return TemplateResponse(request, "console/overview.html", self.each_context(request) | overview(request))

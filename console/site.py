from typing import Any, NamedTuple, cast

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, URLResolver, reverse


class Page(NamedTuple):
    title: str
    route: str
    roles: tuple[str, ...] = ()


_OVERSEERS = ("admin", "auditor")
# The sidebar, by what people come to do: models by name, and pages. Each role sees only what it may open.
_SECTIONS: dict[str, tuple[str | Page, ...]] = {
    "Your work": (
        Page("Overview", "admin:index"),
        Page("Inbox", "inbox", ("approver", "admin", "auditor")),
        Page("Connect a host", "connect_host"),
        Page("Passkeys", "passkeys"),
    ),
    "Activity": ("approval", "operation", "event"),
    "Auditing": (
        Page("Timeline", "timeline", _OVERSEERS),
        Page("Reach", "reach", _OVERSEERS),
        Page("Unused", "unused", _OVERSEERS),
        Page("Evidence", "evidence", _OVERSEERS),
    ),
    "Catalog": (
        Page("Packs", "packs", ("admin",)),
        "connection",
        "tool",
        "policy",
        "runbook",
        "prompt",
    ),
    "Access": (
        "toolset",
        Page("Exposure", "exposure", ("admin",)),
        Page("View as", "view_as", ("admin",)),
        *("member", "group", "serviceaccount", "authorization"),
    ),
    "Tenant": (
        "tenant",
        Page("Bundle", "bundle", ("admin",)),
        Page("All history", "edits", ("admin",)),
        "identityprovider",
        Page("Provisioning", "provisioning", ("admin",)),
        "client",
        "webhook",
        "notification",
    ),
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
        actor: Any = getattr(request, "actor", None)
        entries: dict[str | Page, tuple[str, str]] = {
            model._meta.model_name: (owner.list_title, owner.changelist_url())
            for model, owner in cast(dict[Any, Any], self._registry).items()
            if owner.has_module_permission(request)
        }
        for page in (entry for section in _SECTIONS.values() for entry in section if isinstance(entry, Page)):
            if not page.roles or actor.has_role(*page.roles):
                entries[page] = page.title, reverse(page.route)
        here = max((url for _, url in entries.values() if request.path.startswith(url)), key=len, default="")
        here = "" if here == reverse("admin:index") != request.path else here
        sections = {title: [entries[name] for name in names if name in entries] for title, names in _SECTIONS.items()}
        return [{"name": title, "entries": found, "here": here} for title, found in sections.items() if found]

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        from console.pages import overview

        return overview.page(request)

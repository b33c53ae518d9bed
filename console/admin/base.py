from typing import Any, TypeVar

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import Http404, HttpRequest
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst

from console.pages.base import page_for
from console.tenancy import actor_of

M = TypeVar("M", bound=models.Model)


class ConsoleAdmin(admin.ModelAdmin[M]):
    """Read-only, for the roles named. The tenant comes from the scope, so no class here filters by it."""

    # None lets in every member.
    roles: tuple[str, ...] | None = ()
    # Which of the admin's standard views exist at all.
    views: tuple[str, ...] = ("changelist", "change")
    # Further views, for the same roles. `name: route` is served by the method `name_view`.
    own_views: dict[str, str] = {}
    # What an empty list says.
    first_step = ""
    actions: Any = None
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

    @property
    def all_own_views(self) -> dict[str, str]:
        return self.own_views

    def may_enter(self, request: HttpRequest) -> bool:
        return self.roles is None or actor_of(request).has_role(*self.roles)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.may_enter(request)

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self.may_enter(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        standard = [url for url in super().get_urls() if (url.name or "").rpartition("_")[2] in self.views]
        guard, prefix = page_for(*self.roles or ()), f"{self.opts.app_label}_{self.opts.model_name}"
        own = [
            path(route, self.admin_site.admin_view(guard(getattr(self, f"{name}_view"))), name=f"{prefix}_{name}")
            for name, route in self.all_own_views.items()
        ]
        return [*own, *standard]

    def get_or_404(self, request: HttpRequest, object_id: str) -> M:
        if not self.may_enter(request):
            raise PermissionDenied
        row = self.get_object(request, object_id)
        if row is None:
            raise Http404
        return row

    def changelist_url(self) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")

    @property
    def list_title(self) -> str:
        return str(capfirst(self.opts.verbose_name_plural))

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        context = {"title": self.list_title, "first_step": self.first_step}
        return super().changelist_view(request, context | (extra_context or {}))

    # The audit log records changes. Django's own log is not scoped to a tenant, so nothing goes there.

    def log_addition(self, *args: Any, **kwargs: Any) -> Any:
        return None

    log_change = log_deletions = log_addition

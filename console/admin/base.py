from typing import Any, TypeVar

from django.contrib import admin
from django.db import models
from django.http import HttpRequest
from django.urls import URLPattern

from console.tenancy import actor_of

M = TypeVar("M", bound=models.Model)


class ConsoleAdmin(admin.ModelAdmin[M]):
    """Read-only, for the roles named. The tenant comes from the scope, so no class here filters by it."""

    # None lets in every member.
    roles: tuple[str, ...] | None = ()
    # Which of the admin's standard views exist at all.
    views: tuple[str, ...] = ("changelist", "change")
    # What an empty list says.
    first_step = ""
    actions: Any = None
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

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
        return [url for url in super().get_urls() if (url.name or "").rpartition("_")[2] in self.views]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        context = {"title": str(self.opts.verbose_name_plural)[0].upper() + str(self.opts.verbose_name_plural)[1:]}
        return super().changelist_view(request, context | {"first_step": self.first_step} | (extra_context or {}))

    # The audit log records changes. Django's own log is not scoped to a tenant, so nothing goes there.

    def log_addition(self, *args: Any, **kwargs: Any) -> Any:
        return None

    log_change = log_deletions = log_addition

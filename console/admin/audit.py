from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from audit import keys
from audit.export import export
from audit.models import Event
from catalog.differences import changed_lines
from console.admin.base import ConsoleAdmin
from console.downloads import download
from console.templatetags.signalbox import badge
from console.tenancy import actor_of
from tenants.models import Role


@admin.register(Event)
class EventAdmin(ConsoleAdmin[Event]):
    roles = (Role.AUDITOR, Role.ADMIN)
    list_display = ("seq", "at", "action", "actor", "subject", "target", "result")
    search_fields = ("action", "actor", "subject", "target", "operation")
    ordering = ("-seq",)
    change_list_template = "console/event_list.html"

    @admin.display(description="outcome")
    def result(self, event: Event) -> str:
        return badge(event.outcome)

    def get_urls(self) -> list[URLPattern]:
        views = {"export": self.export_view, "key": self.key_view}
        own = [path(f"{n}/", self.admin_site.admin_view(view), name=f"audit_event_{n}") for n, view in views.items()]
        return [*own, *super().get_urls()]

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        self._require_role(request)
        event = self.get_object(request, object_id)
        if event is None:
            raise Http404
        data = dict(event.data)
        diff = changed_lines(data.pop("before"), data.pop("after")) if "after" in data else None
        context = {"title": f"Event {event}", "opts": self.opts, "event": event, "data": data, "diff": diff}
        return TemplateResponse(request, "console/event.html", self.admin_site.each_context(request) | context)

    def export_view(self, request: HttpRequest) -> Any:
        self._require_role(request)
        actor = actor_of(request)
        return download(export(by=actor.email), f"{actor.tenant}-audit.jsonl", "application/jsonl")

    def key_view(self, request: HttpRequest) -> Any:
        self._require_role(request)
        return download(iter([keys.public_key_pem()]), "signalbox-audit-key.pem", "application/x-pem-file")

    def _require_role(self, request: HttpRequest) -> None:
        if not self.may_enter(request):
            raise PermissionDenied

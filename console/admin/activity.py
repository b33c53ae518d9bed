"""Lists of approvals and operations. Each row leads to the operation's own page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from approvals.models import Approval
from console.admin.base import ConsoleAdmin
from console.templatetags.signalbox import badge
from console.tenancy import actor_of
from foundation.text import shorten
from gateway import actions
from gateway.models import Operation
from tenants.models import Role


def _link(row: Any) -> str:
    return format_html(
        '<a href="{}">{}</a>', reverse("operation", args=[row.tenant_id, row.pk]), shorten(str(row), 100)
    )


@admin.register(Operation)
class OperationAdmin(ConsoleAdmin[Operation]):
    roles = None
    views = ("changelist",)
    first_step = "Every write that a host asks for appears here, with its outcome."
    list_display = ("what", "state", "tool", "target", "actor", "client_name", "created_at")
    list_display_links = None
    list_filter = ("status",)
    search_fields = ("tool", "target", "actor__email")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Operation]:
        return actions.visible_to(actor_of(request)).order_by("-created_at")

    def what(self, operation: Operation) -> str:
        return _link(operation)

    @admin.display(description="status")
    def state(self, operation: Operation) -> str:
        return badge(operation.status)


@admin.register(Approval)
class ApprovalAdmin(ConsoleAdmin[Approval]):
    roles = tuple(Role)
    views = ("changelist",)
    first_step = "Nothing has needed an approval yet."
    list_display = ("what", "outcome", "requester", "decided_by", "created_at", "expires_at")
    list_display_links = None
    list_filter = ("status",)
    search_fields = ("operation__tool", "operation__target", "requester__email")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        approvals = actions.approvals_visible_to(actor_of(request))
        return approvals.order_by("-created_at")

    def what(self, approval: Approval) -> str:
        return _link(approval)

    def outcome(self, approval: Approval) -> str:
        return badge(approval.operation.status)

    @admin.display(description="decisions")
    def decided_by(self, approval: Approval) -> str:
        return ", ".join(map(str, approval.decisions.all()))

"""Lists of approvals and operations. Each row leads to the operation's own page."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from approvals.models import Approval
from console.admin.logs import LogAdmin
from console.filters import ApprovalFilter, OperationFilter
from console.tenancy import actor_of
from gateway.models import Operation
from gateway.operations import permissions
from tenants.models import Role


@admin.register(Operation)
class OperationAdmin(LogAdmin[Operation]):
    roles = None
    views = ("changelist",)
    filter = OperationFilter
    template = "operation_list"
    first_step = "Every write that a host asks for appears here, with its outcome."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Operation]:
        return permissions.visible_to(actor_of(request)).defer("arguments", "result", "answers", "mac_key")


@admin.register(Approval)
class ApprovalAdmin(LogAdmin[Approval]):
    roles = tuple(Role)
    views = ("changelist",)
    filter = ApprovalFilter
    template = "approval_list"
    first_step = "Nothing has needed an approval yet. A write does, unless one of its rules allows it."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return permissions.approvals_visible_to(actor_of(request))

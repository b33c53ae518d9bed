"""Lists of approvals and operations. Each row leads to the operation's own page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect

from approvals.models import Approval
from console import listings
from console.admin.logs import LogAdmin
from console.downloads import download
from console.filters import ApprovalFilter, OperationFilter
from console.reports import decisions_csv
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
        return permissions.listed_for(actor_of(request))

    def as_listed(self) -> QuerySet[Operation]:
        return listings.operations(Operation.objects.all())


@admin.register(Approval)
class ApprovalAdmin(LogAdmin[Approval]):
    roles = tuple(Role)
    views = ("changelist",)
    own_views = {"csv": "csv/"}
    filter = ApprovalFilter
    template = "approval_list"
    first_step = "Nothing has needed an approval yet. A write does, unless one of its rules allows it."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return permissions.approvals_listed_for(actor_of(request))

    def as_listed(self) -> QuerySet[Approval]:
        return listings.approvals()

    def csv_view(self, request: HttpRequest) -> Any:
        actor, form = actor_of(request), ApprovalFilter(request.GET)
        if not form.is_valid():
            return redirect(f"{self.changelist_url()}?{request.GET.urlencode()}")
        return download(decisions_csv(form, actor), f"{actor.tenant}-approvals.csv", "text/csv; charset=utf-8")

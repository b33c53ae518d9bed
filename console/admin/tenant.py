from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect

from approvals.models import Notification
from catalog import kinds
from connectors.models import Webhook
from console.admin.base import ConsoleAdmin
from console.admin.catalog import secret_field
from console.admin.documents import DocumentAdmin, DocumentForm
from foundation.scope import current_tenant
from tenants.models import Role, Tenant


class TenantForm(DocumentForm):
    kind = kinds.TENANT

    slug = forms.CharField()
    name = forms.CharField()


@admin.register(Tenant)
class TenantAdmin(DocumentAdmin[Tenant]):
    form = TenantForm
    views = ("changelist", "change", "history")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if not self.may_enter(request):
            raise PermissionDenied
        return redirect("admin:tenants_tenant_change", quote(current_tenant()))


class WebhookForm(DocumentForm):
    kind = kinds.WEBHOOKS

    name = forms.CharField()
    format = forms.ChoiceField(choices=[("standard", "Standard Webhooks (signed)"), ("slack", "Slack")])
    url = forms.CharField(
        label="URL", required=False, help_text="A Slack URL is kept as a secret and is not shown again."
    )
    secret = secret_field(help_text="For Standard Webhooks: whsec_ and 24 or more bytes in base64. Empty keeps it.")


@admin.register(Webhook)
class WebhookAdmin(DocumentAdmin[Webhook]):
    form = WebhookForm
    first_step = "Approvers get an email for each request. Add a webhook to tell a chat channel or a pager too."
    list_display = ("name", "format", "url", "ready")

    @admin.display(boolean=True, description="has its secret")
    def ready(self, webhook: Webhook) -> bool:
        return webhook.has_secret


@admin.register(Notification)
class NotificationAdmin(ConsoleAdmin[Notification]):
    roles = (Role.ADMIN,)
    views = ("changelist",)
    first_step = "Each email and webhook about an approval is listed here, with what became of it."
    list_display = ("created_at", "to", "approval", "attempts", "delivered_at", "due_at", "error")
    list_display_links = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        return Notification.objects.select_related("approval", "recipient", "webhook").order_by("-created_at")

    def to(self, notification: Notification) -> str:
        return str(notification)

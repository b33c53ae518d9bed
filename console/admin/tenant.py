from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import capfirst

from approvals.models import Approval, Notification
from connectors.models import IdentityProvider, Webhook
from console.admin.base import ConsoleAdmin
from console.admin.documents import DocumentAdmin
from console.forms.tenant import IdentityProviderForm, TenantForm, WebhookForm
from console.templatetags.signalbox import untrusted, when
from foundation.net.origin import absolute
from foundation.scope import current_tenant
from foundation.text.display import sentence, shorten
from tenants.models import Role, Tenant


@admin.register(Tenant)
class TenantAdmin(DocumentAdmin[Tenant]):
    form = TenantForm
    views = ("changelist", "change", "history")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if not self.may_enter(request):
            raise PermissionDenied
        return redirect("admin:tenants_tenant_change", quote(current_tenant()))


@admin.register(IdentityProvider)
class IdentityProviderAdmin(DocumentAdmin[IdentityProvider]):
    form = IdentityProviderForm
    first_step = "Add an OpenID Connect provider for single sign-on. This list then shows the redirect URI to give it."
    list_display = ("name", "issuer", "redirect_uri")

    @admin.display(description="redirect URI")
    def redirect_uri(self, provider: IdentityProvider) -> str:
        return absolute(reverse("openid_connect_callback", args=[provider.public_id]))


@admin.register(Webhook)
class WebhookAdmin(DocumentAdmin[Webhook]):
    form = WebhookForm
    first_step = "Approvers are told of requests by email. Add a webhook to tell a chat channel or a pager too."
    list_display = ("name", "format", "url", "ready")

    @admin.display(boolean=True, description="has its secret")
    def ready(self, webhook: Webhook) -> bool:
        return webhook.has_secret


@admin.register(Notification)
class NotificationAdmin(ConsoleAdmin[Notification]):
    roles = (Role.ADMIN,)
    views = ("changelist",)
    first_step = "Each email and webhook is listed here, with what became of it."
    list_display = ("to", "state", "summary", "created", "attempts")
    list_display_links = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Notification]:
        approvals = Prefetch("approval", Approval.objects.only("brief"))
        return (
            Notification.objects.select_related("recipient", "webhook")
            .prefetch_related(approvals)
            .order_by("-created_at")
        )

    def to(self, notification: Notification) -> str:
        return str(notification)

    @admin.display(description="what became of it")
    def state(self, notification: Notification) -> str:
        if notification.delivered_at:
            return format_html("Delivered at {}", when(notification.delivered_at))
        retry = format_html("Next attempt at {}", when(notification.due_at)) if notification.due_at else ""
        return format_html(
            "<strong>{}</strong> {}",
            capfirst(sentence(notification.error)),
            retry or ("" if notification.error else "Waiting"),
        )

    @admin.display(description="about")
    def summary(self, notification: Notification) -> str:
        return format_html(
            '{} <span class="quiet">{}</span>', untrusted(shorten(notification.about, 80)), notification.type
        )

    def created(self, notification: Notification) -> str:
        return when(notification.created_at)

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import capfirst

from approvals.models import Notification
from catalog.editing import kinds
from connectors.models import IdentityProvider, Webhook
from console.admin.base import ConsoleAdmin
from console.admin.documents import DocumentAdmin
from console.forms.documents import DocumentForm
from console.forms.fields import Picker, YamlField, names_of, secret_field
from console.templatetags.signalbox import untrusted, when
from foundation.net.origin import absolute
from foundation.scope import current_tenant
from foundation.text.display import sentence, shorten
from foundation.text.jsontext import JSON
from tenants.models import Group, Role, Tenant


class TenantForm(DocumentForm):
    kind = kinds.TENANT

    slug = forms.CharField()
    name = forms.CharField()
    require_second_factor = forms.BooleanField(
        label="Require a second factor", required=False, help_text="Hosts connected without one must sign in again."
    )
    require_fresh_signin = forms.BooleanField(
        label="Require a fresh sign-in to approve", required=False, help_text="Within the last five minutes."
    )
    require_signed_approvals = forms.BooleanField(
        required=False,
        help_text="Nothing runs on an approval that a passkey has not signed. Approvers add one under Passkeys.",
    )
    review_changes = forms.BooleanField(
        label="A second admin reviews changes",
        required=False,
        help_text="Those that could let a write happen with fewer people. It applies while there are two admins.",
    )
    allowed_clients = YamlField(rows=2, help_text="If any are listed, only these may connect: [claude.ai, vscode.dev]")
    blocked_clients = YamlField(rows=2, help_text="Client IDs, hosts, `unverified` or `tokens`. A block always wins.")

    def from_document(self, document: JSON) -> dict[str, Any]:
        return super().from_document(self.kind.for_admins(document))

    def document(self) -> JSON:
        return {"allowed_clients": [], "blocked_clients": []} | super().document()


@admin.register(Tenant)
class TenantAdmin(DocumentAdmin[Tenant]):
    form = TenantForm
    views = ("changelist", "change", "history")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if not self.may_enter(request):
            raise PermissionDenied
        return redirect("admin:tenants_tenant_change", quote(current_tenant()))


class IdentityProviderForm(DocumentForm):
    kind = kinds.IDENTITY_PROVIDERS

    name = forms.CharField(help_text="Shown on the sign-in button.")
    issuer = forms.CharField(help_text="Such as https://login.example.com")
    client_id = forms.CharField(label="Client ID")
    secret = secret_field(label="Client secret", help_text="Never shown again. Leave it empty to keep it.")
    scopes = forms.CharField(initial="openid email profile")
    groups_claim = forms.CharField(initial="groups")
    groups = YamlField(rows=3, help_text="From the provider's groups to groups here: {Platform Team: [sre]}")
    roles = YamlField(rows=3, help_text="From the provider's groups to roles here: {Team Leads: [approver]}")
    create_members = forms.BooleanField(required=False, help_text="Anyone in a mapped group joins when they sign in.")
    enforces_second_factor = forms.BooleanField(
        required=False, help_text="If it always does, without saying so in amr."
    )


@admin.register(IdentityProvider)
class IdentityProviderAdmin(DocumentAdmin[IdentityProvider]):
    form = IdentityProviderForm
    first_step = "Add an OpenID Connect provider for single sign-on. This list then shows the redirect URI to give it."
    list_display = ("name", "issuer", "redirect_uri")

    @admin.display(description="redirect URI")
    def redirect_uri(self, provider: IdentityProvider) -> str:
        return absolute(reverse("openid_connect_callback", args=[provider.public_id]))


class WebhookForm(DocumentForm):
    kind = kinds.WEBHOOKS

    name = forms.CharField()
    format = forms.ChoiceField(
        choices=Webhook.Format.choices, initial="standard", help_text="Standard Webhooks, which are signed, or Slack."
    )
    url = forms.CharField(
        label="URL", required=False, help_text="A Slack URL is kept as a secret and is not shown again."
    )
    secret = secret_field(help_text="For Standard Webhooks: whsec_ and 24 or more bytes in base64. Empty keeps it.")
    events = forms.MultipleChoiceField(
        choices=Webhook.Event.choices,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it hears of all.",
    )
    groups = Picker(names_of(Group), help_text="It hears only of requests for these groups. With none ticked, of all.")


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
        return Notification.objects.select_related("approval", "recipient", "webhook").order_by("-created_at")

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

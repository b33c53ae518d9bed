"""Connected hosts, personal tokens, service accounts' credentials and OAuth clients."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from access import clients, tokens
from access.endpoints import Endpoint
from access.models import Authorization, Client
from access.people.sessions import has_second_factor
from catalog.compiled.snapshots import catalog_for
from catalog.editing import publishing
from catalog.editing.kinds import SERVICE_ACCOUNTS
from console.admin.base import ConsoleAdmin
from console.outcomes import report
from console.pages.base import show, show_once
from console.templatetags.signalbox import badge
from console.tenancy import actor_of, author_of
from foundation.net.origin import absolute
from foundation.problems import Refused
from foundation.scope import current_tenant
from tenants.actors import actors
from tenants.models import Role, Tenant


def _shown_once(
    request: HttpRequest, fields: dict[str, forms.Field], make: Callable[..., dict[str, Any]], **context: Any
) -> HttpResponse:
    """A form whose result is a secret."""
    form = forms.Form(request.POST if request.method == "POST" else None)
    form.fields.update(fields)
    if form.is_valid():
        try:
            return show_once(request, make(**form.cleaned_data), title=context["title"], onward="../")
        except Refused as refusal:
            form.add_error(None, str(refusal))
    return show(request, "form", form=form, **context)


@admin.register(Authorization)
class AuthorizationAdmin(ConsoleAdmin[Authorization]):
    roles = None
    views = ("changelist",)
    first_step = "No host is connected yet. “Connect a host” shows how."
    list_display = ("host", "state", "member", "endpoint", "created_at", "renewed_at", "expires_at")
    list_display_links = None
    search_fields = ("name", "client__name", "member__user__email")
    actions = ("revoke",)
    own_views = {"token": "token/", "service": "service/"}
    change_list_template = "console/authorization_list.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Authorization]:
        return tokens.revocable_by(actor_of(request)).filter(generation__gt=0, expires_at__gt=timezone.now())

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        owns_accounts = SERVICE_ACCOUNTS.rows().filter(owner_id=actor_of(request).user_id).exists()
        return super().changelist_view(request, {"owns_accounts": owns_accounts})

    def host(self, authorization: Authorization) -> str:
        return f"{authorization} ({authorization.client.provenance if authorization.client else 'personal token'})"

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        page = super().get_changelist_instance(request)
        rows = list(page.result_list)
        people = {actor.member_id: actor for actor in actors(pk__in={row.member_id for row in rows})}
        for row in rows:
            row.actor = people.get(row.member_id)
        return page

    def state(self, authorization: Any) -> str:
        try:
            tokens.admit_as(authorization, authorization.actor)
        except Refused as refusal:
            return format_html('{} <span class="quiet">{}</span>', badge("refused"), refusal)
        return badge("active")

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, selected: QuerySet[Authorization]) -> None:
        for authorization in selected:
            clients.disconnect_host(authorization, by=actor_of(request).email)
        messages.success(request, "Revoked. Their next request is refused, and what they had asked for is cancelled.")

    def token_view(self, request: HttpRequest) -> HttpResponse:
        actor = actor_of(request)
        names = ["", *catalog_for(actor).toolsets_for(actor)]
        endpoints = {e.url: e for e in (*(Endpoint(actor.tenant, name) for name in names), Endpoint.api(actor.tenant))}

        def make(name: str, endpoint: str, days: int) -> dict[str, Any]:
            options: dict[str, Any] = {"name": name, "lifetime": timedelta(days=days), "by": actor.email}
            token = tokens.issue_personal_token(
                actor, endpoints[endpoint], second_factor=has_second_factor(request), **options
            )
            return {"Token": token, "For": endpoint}

        fields = {
            "name": forms.CharField(max_length=100, help_text="Approvers see this name."),
            "endpoint": forms.ChoiceField(choices=[(url, url) for url in endpoints]),
            "days": forms.IntegerField(label="Expires in days", min_value=1, max_value=366, initial=30),
        }
        about = "It acts as you at one endpoint, for scripts and for hosts that cannot sign in."
        return _shown_once(request, fields, make, title="New personal token", about=about, button="Create the token")

    def service_view(self, request: HttpRequest) -> HttpResponse:
        actor = actor_of(request)
        owned = {SERVICE_ACCOUNTS.key_of(row): row for row in SERVICE_ACCOUNTS.rows().filter(owner_id=actor.user_id)}

        issued = Client.objects.filter(service_account__in=list(owned.values()))
        if "revoke" in request.POST:
            for client in (client for client in issued if str(client.pk) == request.POST["revoke"]):
                clients.delete(client, by=actor.email)
                messages.success(request, f"The credentials of {client.name} and their tokens are revoked.")
            return redirect(request.path)

        def make(account: str) -> dict[str, Any]:
            made = clients.issue_service_credentials(owned[account], by=actor)
            token_url = absolute(reverse("oauth2_provider:token"))
            return {"Client ID": made.client_id, "Client secret": made.secret, "Token URL": token_url}

        fields: dict[str, forms.Field] = {"account": forms.ChoiceField(choices=[(name, name) for name in owned])}
        about = "For a service account that you own. Its earlier credentials and tokens stop working at once."
        return _shown_once(
            request, fields, make, title="New credentials", about=about, button="Create credentials", issued=issued
        )


@admin.register(Client)
class ClientAdmin(ConsoleAdmin[Client]):
    roles = (Role.ADMIN,)
    views = ("changelist", "add")
    first_step = "Clients appear here as people connect them. Add one only for a host that asks you for a client ID."
    list_display = ("name", "provenance", "client_id", "fetch_error")
    list_display_links = None
    actions = ("block", "allow", "remove")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Client]:
        return clients.known_here().order_by("name")

    def get_list_display(self, request: HttpRequest) -> Any:
        tenant = Tenant.objects.get(slug=current_tenant())

        @admin.display(boolean=True, description="let in")
        def admitted(client: Client) -> bool:
            return tenant.admits(client.client_id)

        return (*self.list_display, admitted)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.may_enter(request)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.may_enter(request):
            raise PermissionDenied

        def make(redirect_uris: str, **details: Any) -> dict[str, Any]:
            made = clients.pre_register(redirect_uris=redirect_uris.split(), by=actor_of(request), **details)
            return {"Client ID": made.client_id, "Client secret": made.secret}

        fields = {
            "name": forms.CharField(max_length=100),
            "redirect_uris": forms.CharField(
                label="Redirect URIs", widget=forms.Textarea({"rows": 3}), max_length=5000
            ),
            "confidential": forms.BooleanField(label="Give it a secret", required=False),
        }
        about = "It works in this tenant only. Each person still signs in and consents."
        return _shown_once(request, fields, make, title="Register a client", about=about, button="Register")

    @admin.action(description="Block")
    def block(self, request: HttpRequest, selected: QuerySet[Client]) -> None:
        self._set_admitted(request, selected, False)

    @admin.action(description="Allow")
    def allow(self, request: HttpRequest, selected: QuerySet[Client]) -> None:
        self._set_admitted(request, selected, True)

    @admin.action(description="Delete (registered here only)")
    def remove(self, request: HttpRequest, selected: QuerySet[Client]) -> HttpResponse | None:
        own = [client for client in selected if client.home_id]
        if own and "post" not in request.POST:
            return show(request, "delete_clients", title="Delete these clients?", clients=list(selected))
        for client in own:
            clients.delete(client, by=actor_of(request).email)
        names, skipped = [client.name for client in selected], "Not registered here, so they can only be blocked: {}."
        report(request, names, [client.name for client in own], done="Deleted: {}.", skipped=skipped)
        return None

    def _set_admitted(self, request: HttpRequest, selected: QuerySet[Client], admitted: bool) -> None:
        names, before = (
            {client.client_id: client.name for client in selected},
            Tenant.objects.get(slug=current_tenant()),
        )
        after = publishing.admit_clients(set(names), admitted, by=author_of(request))
        asked = {key: name for key, name in names.items() if after.admits(key) == admitted}
        changed, word = (
            [name for key, name in asked.items() if before.admits(key) != admitted],
            "allowed" if admitted else "blocked",
        )
        report(request, asked.values(), changed, done=f"Now {word}: {{}}.", skipped=f"Already {word}: {{}}.")
        if len(asked) < len(names):
            still = ", ".join(name for key, name in names.items() if key not in asked)
            messages.warning(request, f"A wider entry under Settings still blocks {still}.")

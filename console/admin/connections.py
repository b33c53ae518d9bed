from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from catalog.editing import kinds
from connectors.auth.clients import callback_url
from connectors.models import Connection
from console.admin.documents import DocumentAdmin
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, YamlField, owner_field, relay_field, secret_field
from console.pages.held import with_health
from console.templatetags.signalbox import badge
from console.tenancy import actor_of, author_of
from foundation.problems import Refused
from foundation.text.jsontext import JSON
from gateway.jobs import statistics
from gateway.upstream.probes import probe, use_oauth

_CREDENTIALS = {
    "": "None",
    "bearer": "Bearer token",
    "header": "Key in a header",
    "query": "Key in the URL's query",
    "basic": "User name and password",
    "client_credentials": "OAuth client credentials",
    "user_oauth": "Each person signs in with OAuth",
    "user_key": "Each person gives their own key",
}
_AUTH_FIELDS = ("secret", "header", "username", "client_id", "token_url", "authorize_url", "scopes")
_OAUTH_OPTIONS = ("parameters", "client_auth", "issuer", "registration")


class _PrivateKey(LongText):
    def prepare_value(self, value: Any) -> str:
        return ""


class ConnectionForm(DocumentForm):
    kind = kinds.CONNECTIONS
    places = {name: ("auth", name) for name in (*_AUTH_FIELDS, *_OAUTH_OPTIONS)} | {
        "auth_type": ("auth", "type"),
        "parameter": ("auth", "name"),
        "certificate": ("client_certificate", "certificate"),
        "private_key": ("client_certificate", "secret"),
    }

    name = forms.CharField()
    type = forms.ChoiceField(choices=[("http", "HTTP API"), ("mcp", "MCP server")], initial="http")
    url = forms.CharField(label="URL", required=False, help_text="Such as https://deploys.example.com/api")
    owner = owner_field()
    timeout = forms.CharField(initial="30s")
    honours_idempotency_key = forms.BooleanField(
        label="Honours Idempotency-Key",
        required=False,
        help_text="Only if the service does a repeated write once. Signalbox will then re-send after a lost reply.",
    )
    errors_have_no_effect = forms.BooleanField(
        required=False,
        help_text="Only if an error in answer to a write always means that nothing was done.",
    )
    stateless = forms.BooleanField(
        required=False,
        help_text="Only if this MCP server keeps nothing in a session. Callers are then not told when one ends.",
    )
    sensitive = YamlField(rows=1, help_text="Places to mask in all that it returns: [/password, /items/*/token]")
    keep_read_results = forms.BooleanField(
        label="Keep the results of reads",
        required=False,
        help_text="Encrypted, for auditors and admins. The results of writes, and errors, are always kept.",
    )
    relay = relay_field("What this MCP server may use of the host. All three are deprecated.")
    auth_type = forms.ChoiceField(label="Credential", choices=list(_CREDENTIALS.items()), required=False)
    secret = secret_field(
        help_text="Never shown again. Leave it empty to keep it. It is dropped if the origin changes."
    )
    header = forms.CharField(required=False, help_text="For a key, such as X-API-Key.")
    parameter = forms.CharField(label="Query parameter", required=False, help_text="For a key, such as api_key.")
    username = forms.CharField(label="User name", required=False)
    client_id = forms.CharField(
        label="OAuth client ID",
        required=False,
        help_text="For an MCP server, leave this and the URLs below empty if it can be discovered.",
    )
    token_url = forms.CharField(label="Token URL", required=False)
    authorize_url = forms.CharField(label="Authorization URL", required=False, help_text="If each person signs in.")
    scopes = forms.CharField(required=False, help_text="Separated by spaces.")
    parameters = YamlField(rows=1, label="Extra parameters", help_text='Such as {audience: "https://api.example"}')
    client_auth = forms.ChoiceField(
        label="Send the client secret",
        choices=[("", "As the server wants"), ("basic", "In a header"), ("post", "In the body")],
        required=False,
    )
    issuer = forms.CharField(required=False, help_text="Only if it is on another origin than the URLs above.")
    registration = forms.ChoiceField(
        choices=[("", "Metadata document, where supported"), ("dynamic", "Always register dynamically")],
        required=False,
        help_text="Register dynamically if the provider cannot reach this Signalbox.",
    )

    headers = YamlField(
        rows=3,
        help_text='Such as {X-Api-Version: "2027-01", X-App-Key: {secret: "..."}}. A stored secret shows as {}.',
    )
    ca = LongText(
        code=True, label="Certificate authority", help_text="In PEM, if the service's certificate is private."
    )
    certificate = LongText(code=True, label="Client certificate", help_text="In PEM.")
    private_key = _PrivateKey(
        code=True, label="Its private key", help_text="In PEM. Never shown again. Leave it empty to keep it."
    )

    def from_document(self, document: JSON) -> dict[str, Any]:
        return super().from_document(self.kind.for_admins(document))


@admin.register(Connection)
class ConnectionAdmin(DocumentAdmin[Connection]):
    form = ConnectionForm
    shows_impact = True
    first_step = "A connection is the address and credential of an API or MCP server. Add one, then import its tools."
    list_display = ("name", "type", "url", "owner", "credential", "state", "next_steps")
    own_views = {"test": "<int:object_id>/test/", "oauth": "<int:object_id>/oauth/"}
    search_fields = ("name", "url")
    fieldsets = (
        (
            None,
            {
                "fields": (
                    "name",
                    "type",
                    "url",
                    "owner",
                    "timeout",
                    "honours_idempotency_key",
                    "errors_have_no_effect",
                    "stateless",
                    "relay",
                )
            },
        ),
        ("Credential", {"fields": ("auth_type", *_AUTH_FIELDS[:2], "parameter", *_AUTH_FIELDS[2:])}),
        ("Results", {"fields": ("sensitive", "keep_read_results")}),
        ("OAuth options", {"fields": _OAUTH_OPTIONS, "classes": ["collapse"]}),
        ("Company network", {"fields": ("headers", "ca", "certificate", "private_key"), "classes": ["collapse"]}),
    )

    def credential(self, connection: Connection) -> str:
        kind = (connection.auth or {}).get("type", "")
        if kind == "user_oauth" and "client_id" in connection.auth:
            return f"{_CREDENTIALS[kind]}. Redirect URI: {callback_url(connection.tenant_id, connection.name)}"
        is_missing = kind and not (connection.has_secret or connection.is_per_user)
        return _CREDENTIALS[kind] + (": the secret is missing" if is_missing else "")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if self.may_enter(request):
            statistics.count_some()
        return super().changelist_view(request, extra_context)

    def get_queryset(self, request: HttpRequest) -> Any:
        return with_health(super().get_queryset(request))

    @admin.display(description="health")
    def state(self, connection: Connection) -> str:
        if getattr(connection, "has_held_tools", False):
            return format_html('<a href="{}">{}</a>', reverse("held_tools"), badge("changed"))
        return badge(str(getattr(connection, "health", "untested")))

    @admin.display(description="next")
    def next_steps(self, connection: Connection) -> str:
        sign_in = ""
        if connection.is_per_user or (connection.type == "mcp" and connection.url and not connection.auth):
            url = reverse("admin:connectors_connection_oauth", args=[connection.pk])
            label = "Connect your account" if connection.is_per_user else "Sign in with OAuth"
            sign_in = format_html(
                '<button class="button" formaction="{0}" aria-label="{1}: {2}">{1}</button> ',
                url,
                label,
                connection.name,
            )
        return format_html(
            '{3}<button class="button" formaction="{1}" aria-label="Test {0}">Test</button> '
            '<a href="{2}" aria-label="Import tools from {0}">Import tools</a>',
            connection.name,
            reverse("admin:connectors_connection_test", args=[connection.pk]),
            reverse("import_source", args=[connection.pk]),
            sign_in,
        )

    def test_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        connection = self.get_or_404(request, object_id)
        if request.method == "POST":
            found = probe(connection, actor_of(request))
            messages.add_message(
                request, messages.SUCCESS if found.ok else messages.ERROR, f"Tested {connection}. {found.detail}"
            )
        return redirect(self.changelist_url())

    def oauth_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        connection, actor = self.get_or_404(request, object_id), actor_of(request)
        if request.method != "POST":
            return redirect(self.changelist_url())
        try:
            if not connection.is_per_user:
                use_oauth(connection, by=author_of(request))
                messages.success(request, f"{connection} offers OAuth, so each person now signs in to it.")
        except Refused as refusal:
            messages.error(request, f"Nothing was changed. {refusal}")
            return redirect(self.changelist_url())
        return redirect("connect", actor.tenant, connection.name, actor.member_id)

from django import forms

from catalog.editing import kinds
from console.forms import rowsets
from console.forms.documents import DocumentForm
from console.forms.fields import LongText, owner_field, relay_field, secret_field
from console.forms.rows import ANY, Cell, Conditions

CREDENTIALS = {
    "": "None",
    "bearer": "Bearer token",
    "header": "Key in a header",
    "query": "Key in the URL's query",
    "basic": "User name and password",
    "client_credentials": "OAuth client credentials",
    "user_oauth": "Each person signs in with OAuth",
    "user_key": "Each person gives their own key",
}
_OAUTH = ("client_credentials", "user_oauth")
# For each key under `auth`, the credentials that have it.
_AUTH_FIELDS = {
    "secret": ("bearer", "header", "query", "basic", *_OAUTH),
    "header": ("header", "user_key"),
    "username": ("basic",),
    **dict.fromkeys(("client_id", "token_url", "scopes", "parameters", "client_auth"), _OAUTH),
    **dict.fromkeys(("authorize_url", "issuer", "registration"), ("user_oauth",)),
}
_MCP: Conditions = {"type": ["mcp"]}


class ConnectionForm(DocumentForm):
    kind = kinds.CONNECTIONS
    places = {name: ("auth", name) for name in _AUTH_FIELDS} | {
        "auth_type": ("auth", "type"),
        "parameter": ("auth", "name"),
        "certificate": ("client_certificate", "certificate"),
        "private_key": ("client_certificate", "secret"),
    }
    shown_if = {
        **{name: {"auth_type": types} for name, types in _AUTH_FIELDS.items()},
        "parameter": {"auth_type": ["query"]},
        "private_key": {"certificate": [ANY]},
        "stateless": _MCP,
        "relay": _MCP,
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
    sensitive = rowsets.Values(
        "masked field",
        "Place in a result",
        hint="/items/*/token",
        label="Masked fields",
        help_text="They are masked in all that it returns.",
    )
    keep_read_results = forms.BooleanField(
        label="Keep the results of reads",
        required=False,
        help_text="Encrypted, for auditors and admins. The results of writes, and errors, are always kept.",
    )
    relay = relay_field("What this MCP server may use of the host. All three are deprecated.")
    auth_type = forms.ChoiceField(label="Credential", choices=list(CREDENTIALS.items()), required=False)
    secret = secret_field(help_text="Once saved, it is never shown again. Leave it empty to keep it.")
    header = forms.CharField(required=False, help_text="For a key, such as X-API-Key.")
    parameter = forms.CharField(label="Query parameter", help_text="For a key, such as api_key.")
    username = forms.CharField(label="User name")
    client_id = forms.CharField(
        label="OAuth client ID",
        required=False,
        help_text="For an MCP server, leave this and the URLs below empty if it can be discovered.",
    )
    token_url = forms.CharField(label="Token URL", required=False)
    authorize_url = forms.CharField(label="Authorization URL", required=False, help_text="If each person signs in.")
    scopes = forms.CharField(required=False, help_text="Separated by spaces.")
    parameters = rowsets.Pairs(
        "parameter", rowsets.name_cell(hint="audience"), Cell("value", "Value", is_wide=True), label="Extra parameters"
    )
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

    headers = rowsets.Headers(help_text="Sent with every request. A secret one is never shown again.")
    ca = LongText(
        code=True, label="Certificate authority", help_text="In PEM, if the service's certificate is private."
    )
    certificate = LongText(code=True, label="Client certificate", help_text="In PEM.")
    private_key = LongText(
        code=True, label="Its private key", help_text="In PEM. Never shown again. Leave it empty to keep it."
    )

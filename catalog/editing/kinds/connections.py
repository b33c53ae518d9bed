"""Connections and webhooks: the items that hold a secret."""

from base64 import b64decode
from typing import Annotated, Any, Literal, Self

from django.db.models import Q, QuerySet
from pydantic import AfterValidator, Field, model_validator
from yarl import URL

from catalog.editing.kinds.base import Author, Kind
from catalog.formats.specs import Line, Name, Paragraph, Relay, Spec, WebUrl, duration, place, shaped
from connectors.models import Connection, Credentialed, Webhook
from foundation.net.origin import is_loopback
from foundation.problems import Invalid
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK
from foundation.text.urlsecrets import take_parameter

Secret = Annotated[str, Field(max_length=8000), AfterValidator(str.strip), shaped(r"[^\x00-\x1f\x7f]+", "use one line")]
HeaderName = Annotated[str, shaped(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "this is not a header name")]


class SecretSpec(Spec):
    """`secret` is write-only. With neither key, the stored credential stays as long as the origin does."""

    secret: Secret | None = Field(default=None, exclude=True, repr=False)
    secret_env: Annotated[str, shaped(r"[A-Za-z_]\w{0,99}", "this is not a variable name")] | None = Field(
        default=None, exclude=True
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.secret and self.secret_env:
            raise ValueError("give secret or secret_env, not both")
        return self


def store_secret(row: Credentialed, spec: SecretSpec, by: Author, *, keep: bool) -> None:
    if spec.secret_env:
        by.require_operator("secret_env")
    if spec.secret or spec.secret_env or not keep:
        row.secret, row.secret_env = spec.secret, spec.secret_env or ""


def without_variable(holder: JSON) -> JSON:
    return {key: value for key, value in holder.items() if key != "secret_env"}


def _same_origin(old: str, new: str) -> bool:
    return bool(old and new) and URL(old).origin() == URL(new).origin()


def _secure(url: str) -> str:
    if not (url.startswith("https://") or is_loopback(url)):
        raise ValueError("this must use https")
    return url


# For each type of credential, the keys that it needs and those that it may have.
_AUTH_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "bearer": (set(), set()),
    "header": ({"header"}, set()),
    "query": ({"name"}, set()),
    "basic": ({"username"}, set()),
    "client_credentials": ({"token_url", "client_id"}, {"scopes"}),
    "user_oauth": ({"authorize_url", "token_url", "client_id"}, {"scopes"}),
    "user_key": (set(), {"header"}),
}


class AuthSpec(SecretSpec):
    type: Literal["bearer", "header", "query", "basic", "client_credentials", "user_oauth", "user_key"]
    header: HeaderName | None = None
    name: Annotated[Line, Field(min_length=1)] | None = None
    username: Line | None = None
    authorize_url: Annotated[WebUrl, AfterValidator(_secure)] | None = None
    token_url: Annotated[WebUrl, AfterValidator(_secure)] | None = None
    client_id: Line | None = None
    scopes: Paragraph | None = None

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        (needed, optional), given = _AUTH_KEYS[self.type], self.document().keys() - {"type"}
        if missing := sorted(needed - given):
            raise ValueError(f"`type: {self.type}` needs {' and '.join(missing)}")
        if unused := sorted(given - needed - optional):
            raise ValueError(f"`type: {self.type}` does not take {' or '.join(unused)}")
        return self


class ConnectionSpec(Spec):
    name: Name
    type: Literal["http", "mcp"] = "http"
    url: WebUrl = ""
    # For an MCP server on standard streams: the program, and the server's environment variables that it gets.
    command: list[Paragraph] = []
    pass_env: list[Name] = []
    timeout: Annotated[str, duration("50ms", "1h")] = "30s"
    auth: AuthSpec | None = None
    honours_idempotency_key: bool = False
    errors_have_no_effect: bool = False
    relay: Relay = []


class ConnectionKind(Kind[Connection, ConnectionSpec]):
    name = "connection"
    columns = tuple(ConnectionSpec.model_fields)
    model = Connection
    spec = ConnectionSpec

    def rows(self) -> QuerySet[Connection]:
        return Connection.objects.select_related("tenant")

    def references(self, row: Connection) -> JSON:
        return {"auth": row.auth | {"secret_env": row.secret_env}} if row.secret_env else {}

    def for_admins(self, document: JSON) -> JSON:
        document = {key: value for key, value in document.items() if key not in ("command", "pass_env")}
        return document | {"auth": without_variable(document["auth"])} if "auth" in document else document

    def for_log(self, document: JSON) -> JSON:
        """A program's arguments often hold a token."""
        program, *arguments = document.get("command") or [""]
        return document | {"command": [program, MASK]} if arguments else document

    def hidden(self, row: Connection) -> Any:
        return row.secret, row.url_secrets

    def store(self, row: Connection, spec: ConnectionSpec, by: Author) -> None:
        if spec.command or spec.pass_env:
            by.require_operator("command" if spec.command else "pass_env")
        elif not spec.url:
            spec = spec.model_copy(update={"command": row.command, "pass_env": row.pass_env})
        spec = _with_key_as_credential(spec)
        _check_address(row, spec)
        audience, had_auth = row.audience, bool(row.auth)
        self.assign(row, spec)
        url, token_url = spec.url.rstrip("/") if spec.type == "http" else spec.url, (row.auth or {}).get("token_url")
        with place("url"):
            row.url, token_url = row.hide_credentials(url, token_url or "")
        row.auth = row.auth | {"token_url": token_url} if token_url else row.auth
        with place("auth"):
            store_secret(row, spec.auth or SecretSpec(), by, keep=had_auth and audience == row.audience)
        row.save()
        # Members' credentials are deleted if the audience changes. The cached token is deleted on any edit.
        row.grants.filter(~Q(audience=row.audience) | Q(member=None)).delete()


def _with_key_as_credential(spec: ConnectionSpec) -> ConnectionSpec:
    """Services hand out URLs that end in `?api_key=…`."""
    if spec.auth and spec.auth.type != "query":
        return spec
    found = take_parameter(spec.url, (spec.auth and spec.auth.name) or "")
    if found is None:
        return spec
    url, name, secret = found
    with place("url"):
        if spec.auth and (spec.auth.secret or spec.auth.secret_env):
            raise ValueError(f"{name} is given both here and under auth; leave one out")
        return spec.model_copy(
            update={"url": url, "auth": AuthSpec.parse({"type": "query", "name": name, "secret": secret})}
        )


def _check_address(row: Connection, spec: ConnectionSpec) -> None:
    if bool(spec.url) == bool(spec.command):
        raise Invalid.at("url", message="a connection needs a url, or for an MCP server on standard streams a command")
    if spec.command and (spec.type != "mcp" or spec.auth):
        raise Invalid.at("command", message="a command needs `type: mcp`, and takes pass_env in place of auth")
    if spec.relay and spec.type != "mcp":
        raise Invalid.at("relay", message="only an MCP server has anything to relay")
    if spec.type == "http" and "?" in spec.url:
        raise Invalid.at(
            "url",
            message="an HTTP connection's URL can have no query but one key; put other parameters in a tool's path",
        )
    if row.pk and row.type != spec.type and any(items.exists() for items in (row.tools, row.runbooks, row.prompts)):
        raise Invalid.at("type", message="the type cannot change while anything uses this connection")


class WebhookSpec(SecretSpec):
    name: Name
    format: Literal["standard", "slack"] = "standard"
    url: WebUrl = ""


class WebhookKind(Kind[Webhook, WebhookSpec]):
    name = "webhook"
    is_compiled = False
    columns = ("name", "format", "url")
    model = Webhook
    spec = WebhookSpec

    def references(self, row: Webhook) -> JSON:
        return {"secret_env": row.secret_env or None}

    def for_admins(self, document: JSON) -> JSON:
        return without_variable(document)

    def hidden(self, row: Webhook) -> Any:
        return row.secret, row.url_secrets

    def store(self, row: Webhook, spec: WebhookSpec, by: Author) -> None:
        same_format = row.format == spec.format
        if spec.format == "slack":
            if spec.secret:
                raise Invalid.at("secret", message="a Slack webhook has only a url, which is kept as its secret")
            spec = spec.model_copy(update={"secret": spec.url or None, "url": ""})
            store_secret(row, spec, by, keep=same_format)
        elif not spec.url:
            raise Invalid.at("url", message="this is required")
        else:
            with place("secret"):
                _check_signing_secret(spec.secret)
            store_secret(row, spec, by, keep=same_format and _same_origin(row.url, spec.url))
        super().store(row, spec.model_copy(update={"url": row.hide_credentials(spec.url)[0]}), by)


def _check_signing_secret(secret: str | None) -> None:
    try:
        usable = secret is None or len(b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("use whsec_ and 24 or more random bytes in base64, as from `openssl rand -base64 32`")

"""Connections and webhooks: the items that hold a secret."""

from base64 import b64decode
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from yarl import URL

from catalog.kinds.base import Author, Kind
from catalog.specs import Line, Name, Spec, WebUrl, duration, place, shaped
from connectors.models import Connection, Credentialed, Webhook
from foundation.jsontext import JSON
from foundation.problems import Invalid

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


class AuthSpec(SecretSpec):
    type: Literal["bearer", "header", "basic"]
    header: HeaderName | None = None
    username: Line | None = None

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        for name, owner in (("header", "header"), ("username", "basic")):
            if (getattr(self, name) is not None) != (self.type == owner):
                raise ValueError(f"`type: {owner}` needs {name}, and no other type takes it")
        return self


def _base_url(url: str) -> str:
    if "?" in url:
        raise ValueError("a connection's URL cannot have a query")
    return url.rstrip("/")


class ConnectionSpec(Spec):
    name: Name
    type: Literal["http"] = "http"
    url: Annotated[WebUrl, AfterValidator(_base_url)]
    timeout: Annotated[str, duration("50ms", "1h")] = "30s"
    auth: AuthSpec | None = None
    honours_idempotency_key: bool = False


class ConnectionKind(Kind[Connection, ConnectionSpec]):
    name = "connection"
    columns = ("name", "type", "url", "timeout", "auth", "honours_idempotency_key")
    model = Connection
    spec = ConnectionSpec

    def references(self, row: Connection) -> JSON:
        return {"auth": row.auth | {"secret_env": row.secret_env}} if row.secret_env else {}

    def for_admins(self, document: JSON) -> JSON:
        return document | {"auth": without_variable(document["auth"])} if "auth" in document else document

    def hidden(self, row: Connection) -> Any:
        return row.secret

    def store(self, row: Connection, spec: ConnectionSpec, by: Author) -> None:
        with place("auth"):
            store_secret(row, spec.auth or SecretSpec(), by, keep=bool(spec.auth) and _same_origin(row.url, spec.url))
        super().store(row, spec, by)


class WebhookSpec(SecretSpec):
    name: Name
    format: Literal["standard", "slack"] = "standard"
    url: WebUrl = ""


class WebhookKind(Kind[Webhook, WebhookSpec]):
    name = "webhook"
    columns = ("name", "format", "url")
    model = Webhook
    spec = WebhookSpec

    def references(self, row: Webhook) -> JSON:
        return {"secret_env": row.secret_env or None}

    def for_admins(self, document: JSON) -> JSON:
        return without_variable(document)

    def hidden(self, row: Webhook) -> Any:
        return row.secret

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
        super().store(row, spec, by)


def _check_signing_secret(secret: str | None) -> None:
    try:
        usable = secret is None or len(b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("use whsec_ and 24 or more random bytes in base64, as from `openssl rand -base64 32`")

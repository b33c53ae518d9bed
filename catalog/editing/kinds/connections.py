"""Connections: an upstream service's address and credential."""

import copy
import re
from typing import Annotated, Any, Literal, Self

from django.db.models import Q, QuerySet
from pydantic import AfterValidator, Field, model_validator

from catalog.editing.kinds.base import Author, Kind, require_group, require_unmatched
from catalog.editing.kinds.networking import Certificates, ClientCertificateSpec, HeaderName, Headers, store_networking
from catalog.editing.kinds.secrets import SecretSpec, store_secret, without_variable
from catalog.editing.kinds.versions import POINTER
from catalog.formats.specs import Line, Name, Paragraph, Relay, Spec, WebUrl, duration, place, shaped
from connectors.models import CLIENT_KEY, Connection
from foundation.net.origin import is_loopback
from foundation.problems import FieldPath, Invalid
from foundation.text.jsontext import JSON
from foundation.text.masking import MASK
from foundation.text.urlsecrets import take_parameter


def _secure(url: str) -> str:
    if not (url.startswith("https://") or is_loopback(url)):
        raise ValueError("this must use https")
    return url


_OAUTH_OPTIONS = ("scopes", "parameters", "client_auth")
_OAUTHS_OWN = (
    r"client_(id|secret|assertion.*)|code(_.+)?|grant_type|redirect_uri|refresh_token|response_type|scope|state"
)
# For each type of credential, the keys that it needs and those that it may have.
_AUTH_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "bearer": (set(), set()),
    "header": ({"header"}, set()),
    "query": ({"name"}, set()),
    "basic": ({"username"}, set()),
    "client_credentials": ({"client_id"}, {"token_url", *_OAUTH_OPTIONS}),
    "user_oauth": (set(), {"authorize_url", "token_url", "client_id", "issuer", "registration", *_OAUTH_OPTIONS}),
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
    parameters: Annotated[dict[Name, Line], Field(max_length=20)] | None = None
    client_auth: Literal["basic", "post"] | None = None
    issuer: Line | None = None
    registration: Literal["dynamic"] | None = None

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        (needed, optional), given = _AUTH_KEYS[self.type], self.document().keys() - {"type"}
        if self.type == "user_oauth" and (self.token_url or self.authorize_url):
            needed = {"authorize_url", "token_url", "client_id"}
        if self.type == "user_oauth" and (self.secret or self.secret_env):
            needed = needed | {"client_id"}
        for name in (name for name in self.parameters or () if re.fullmatch(_OAUTHS_OWN, name)):
            raise ValueError(f"Signalbox sets {name} itself, so it cannot be among the parameters")
        if missing := sorted(needed - given):
            raise ValueError(f"`type: {self.type}` needs {' and '.join(missing)}")
        if unused := sorted(given - needed - optional):
            raise ValueError(f"`type: {self.type}` does not take {' or '.join(unused)}")
        return self


class ConnectionSpec(Spec):
    name: Name
    type: Literal["http", "mcp"] = "http"
    url: WebUrl = ""
    owner: Name = ""
    # For an MCP server on standard streams: the program, and the server's environment variables that it gets.
    command: list[Paragraph] = []
    pass_env: list[Name] = []
    timeout: Annotated[str, duration("50ms", "1h")] = "30s"
    auth: AuthSpec | None = None
    honours_idempotency_key: bool = False
    errors_have_no_effect: bool = False
    relay: Relay = []
    stateless: bool = False
    sensitive: Annotated[
        list[Annotated[str, shaped(POINTER, "write a JSON Pointer, such as /password")]], Field(max_length=100)
    ] = []
    keep_read_results: bool = False
    ca: Certificates = ""
    client_certificate: ClientCertificateSpec | None = None
    headers: Headers = {}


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
        document |= {key: without_variable(document[key]) for key in ("auth", "client_certificate") if key in document}
        headers: JSON = {name: {} if isinstance(v, dict) else v for name, v in document.get("headers", {}).items()}
        return document | {"headers": headers} if headers else document

    def for_log(self, document: JSON) -> JSON:
        """A program's arguments often hold a token."""
        program, *arguments = document.get("command") or [""]
        return document | {"command": [program, MASK]} if arguments else document

    def hidden(self, row: Connection) -> Any:
        return row.secret, row.url_secrets, row.other_secrets

    def secrets(self, row: Connection) -> dict[FieldPath, bool]:
        others: dict[FieldPath, tuple[str, Any]] = {("headers", k): (k.lower(), v) for k, v in row.headers.items()}
        others["client_certificate", "secret"] = CLIENT_KEY, row.client_certificate
        places = {
            where: label in (row.other_secrets or ()) or "secret_env" in value
            for where, (label, value) in others.items()
            if isinstance(value, dict)
        }
        needs_one = row.auth and not row.is_per_user
        return places | ({("auth", "secret"): row.has_secret} if needs_one or row.has_secret else {})

    def hidden_in_request(self, row: Connection) -> Any:
        return row.url_secrets, {name: value for name, value in (row.other_secrets or {}).items() if name != CLIENT_KEY}

    def required_groups(self, spec: ConnectionSpec) -> list[str]:
        return [spec.owner]

    def dependants(self, row: Connection) -> list[str]:
        connected = row.grants.exclude(member=None).count()
        return super().dependants(row) + [f"The accounts that {connected} people connected are forgotten."] * bool(
            connected
        )

    def before_removal(self, row: Connection, by: Author) -> None:
        require_unmatched(self.section, row)

    def store(self, row: Connection, spec: ConnectionSpec, by: Author) -> None:
        require_group(spec.owner, "owner")
        if spec.command or spec.pass_env:
            by.require_operator("command" if spec.command else "pass_env")
        elif not spec.url:
            spec = spec.model_copy(update={"command": row.command, "pass_env": row.pass_env})
        spec = _with_key_as_credential(spec)
        _check_address(row, spec)
        before = copy.copy(row)
        self.assign(row, spec)
        url, token_url = spec.url.rstrip("/") if spec.type == "http" else spec.url, (row.auth or {}).get("token_url")
        with place("url"):
            row.url, token_url = row.hide_credentials(url, token_url or "")
        row.auth = row.auth | {"token_url": token_url} if token_url else row.auth
        with place("auth"):
            store_secret(row, spec.auth or SecretSpec(), by, keep=bool(before.auth) and before.audience == row.audience)
        store_networking(row, spec.headers, spec.client_certificate, by, before=before)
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
    if (
        spec.type == "http"
        and spec.auth
        and spec.auth.type in ("user_oauth", "client_credentials")
        and not spec.auth.token_url
    ):
        raise Invalid.at("auth", "token_url", message="this is required; only an MCP server's can be discovered")
    if spec.relay and spec.type != "mcp":
        raise Invalid.at("relay", message="only an MCP server has anything to relay")
    if spec.stateless and spec.type != "mcp":
        raise Invalid.at("stateless", message="only an MCP server has sessions")
    if spec.type == "http" and "?" in spec.url:
        raise Invalid.at(
            "url",
            message="an HTTP connection's URL can have no query but one key; put other parameters in a tool's path",
        )
    if row.pk and row.type != spec.type and any(items.exists() for items in (row.tools, row.runbooks, row.prompts)):
        raise Invalid.at("type", message="the type cannot change while anything uses this connection")

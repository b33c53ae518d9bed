"""What a connection needs on a company network: its own headers, a certificate authority and a client certificate."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from catalog.editing.kinds.base import Author
from catalog.editing.kinds.secrets import SecretSpec
from catalog.formats.specs import place, shaped
from connectors.http.mapping import is_free_header
from connectors.models import CLIENT_KEY, Connection
from foundation.net import tls
from foundation.problems import Invalid
from foundation.text.jsontext import JSON

HeaderName = Annotated[str, shaped(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "this is not a header name")]
_LOOKS_SECRET = re.compile(r"(?i)authorization|cookie|key|token|secret|password|credential")


def _pem(text: str) -> str:
    """With the line ends of any system. kubeconfig files hold PEM in Base64, which is accepted too."""
    if "-----" not in text:
        with suppress(ValueError):
            text = b64decode(text).decode()
    return "".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").replace("\\n", "\n").strip().splitlines())


def _certificates(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise ValueError("this holds a private key, which would be shown to admins and auditors; leave it out")
    if text:
        tls.context_for(tls.Tls(ca=text))
    return text


Certificates = Annotated[str, Field(max_length=500_000), AfterValidator(_pem), AfterValidator(_certificates)]


class ClientCertificateSpec(SecretSpec):
    certificate: Annotated[Certificates, Field(min_length=1, max_length=tls.MAX_PEM)]
    secret: Annotated[str, Field(max_length=tls.MAX_PEM), AfterValidator(_pem)] | None = Field(
        default=None, exclude=True, repr=False
    )


class HeaderSpec(SecretSpec):
    """A bundle writes a value that is not secret as plain text."""

    value: Annotated[str, shaped(r"[ -~]{1,8000}", "use one line of printable ASCII")] | None = None


def _as_specs(headers: Any) -> Any:
    """A header that is named like a credential is kept as a secret, even if it was given as plain text."""
    if not isinstance(headers, dict):
        return headers
    return {
        name: value if isinstance(value, dict) else {"secret" if _LOOKS_SECRET.search(name) else "value": value}
        for name, value in headers.items()
    }


Headers = Annotated[dict[HeaderName, HeaderSpec], BeforeValidator(_as_specs), Field(max_length=50)]


def store_networking(
    row: Connection,
    headers: dict[str, HeaderSpec],
    identity: ClientCertificateSpec | None,
    by: Author,
    *,
    before: Connection,
) -> None:
    """A secret that is not given again is kept while the origin stays the same."""
    kept = (before.other_secrets or {}) if before.origin == row.origin else {}
    earlier = {name.lower(): value for name, value in before.headers.items()} | {CLIENT_KEY: before.client_certificate}
    secrets: dict[str, str] = {}

    def reference(label: str, spec: SecretSpec) -> JSON:
        if spec.secret_env:
            by.require_operator("secret_env")
            return {"secret_env": spec.secret_env}
        if secret := spec.secret or kept.get(label):
            secrets[label] = secret
            return {}
        was = earlier.get(label) if before.origin == row.origin else None
        return {"secret_env": was["secret_env"]} if isinstance(was, dict) and "secret_env" in was else {}

    row.headers = {}
    for name, header in headers.items():
        with place("headers", name):
            _check_header(name, header, row)
            row.headers[name] = header.value or reference(name.lower(), header)
    with place("client_certificate"):
        row.client_certificate = identity and {"certificate": identity.certificate, **reference(CLIENT_KEY, identity)}
        if identity and CLIENT_KEY in secrets:
            tls.context_for(tls.Tls(row.ca, identity.certificate, secrets[CLIENT_KEY]))
    row.other_secrets = secrets or None
    if (row.ca or identity) and not row.url.startswith("https://"):
        raise Invalid.at("ca" if row.ca else "client_certificate", message="this needs an https:// URL")
    if headers and row.command:
        raise Invalid.at("headers", message="a program on standard streams gets no headers; use pass_env")


def _check_header(name: str, header: HeaderSpec, row: Connection) -> None:
    lower = name.lower()
    if header.value and (header.secret or header.secret_env or _LOOKS_SECRET.search(name)):
        raise ValueError("give a secret under `secret` or `secret_env`, and any other value as plain text")
    if lower in map(str.lower, row.headers):
        raise ValueError("this header is given twice")
    if lower == "authorization" and row.auth and row.auth["type"] != "query" and "header" not in row.auth:
        raise ValueError("`auth` already sets this header")
    is_the_protocols = lower.startswith("mcp-") or (lower == "accept" and row.type == "mcp")
    if is_the_protocols or lower == "if-match" or not (is_free_header(name) or lower in ("authorization", "cookie")):
        raise ValueError("Signalbox sets this header itself")

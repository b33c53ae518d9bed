"""What a client says about itself, in a metadata document or a registration. We keep the part that we support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from access.models import Client
from access.oauth import redirects
from foundation.problems import Refused
from foundation.text.display import shorten, visible

NONE = "none"
PRIVATE_KEY_JWT = "private_key_jwt"
SECRET_METHODS = ("client_secret_basic", "client_secret_post")
_MAX_REDIRECTS = 20


class BadMetadata(Refused):
    def __init__(self, message: str, error: str = "invalid_client_metadata") -> None:
        super().__init__(message)
        self.error = error


@dataclass(frozen=True)
class ClientMetadata:
    name: str
    redirect_uris: list[str]
    auth_methods: list[str]
    jwks: Any
    jwks_uri: str

    @classmethod
    def read(cls, document: Any, *, methods: Sequence[str]) -> "ClientMetadata":
        if not isinstance(document, dict):
            raise BadMetadata("it is not a JSON object")
        if "authorization_code" not in _list(document, "grant_types", ["authorization_code"]):
            raise BadMetadata("it does not list the authorization_code grant")
        uris = [uri for uri in _list(document, "redirect_uris", []) if redirects.is_acceptable(uri)]
        if not 0 < len(uris) <= _MAX_REDIRECTS:
            message = f"it needs 1 to {_MAX_REDIRECTS} redirect URIs that use https or a loopback address"
            raise BadMetadata(message, "invalid_redirect_uri")
        name, jwks, jwks_uri = document.get("client_name"), document.get("jwks"), document.get("jwks_uri")
        jwks = jwks if isinstance(jwks, dict) else None
        jwks_uri = jwks_uri if redirects.is_acceptable(jwks_uri) and str(jwks_uri).startswith("https://") else ""
        offered = [
            document.get("token_endpoint_auth_method") or NONE,
            *_list(document, "token_endpoint_auth_methods_supported", []),
        ]
        shared = [m for m in offered if m in methods and (m != PRIVATE_KEY_JWT or jwks or jwks_uri)]
        if not shared:
            raise BadMetadata(f"it offers no usable way to authenticate; use {' or '.join(methods)}")
        name = shorten(visible(name.strip()), 100) if isinstance(name, str) else ""
        return cls(name, uris, list(dict.fromkeys(shared)), jwks, str(jwks_uri))

    def columns(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "redirect_uris": " ".join(self.redirect_uris),
            "auth_methods": self.auth_methods,
            "jwks": self.jwks,
            "jwks_uri": self.jwks_uri,
            "client_type": Client.CLIENT_PUBLIC if NONE in self.auth_methods else Client.CLIENT_CONFIDENTIAL,
            "authorization_grant_type": Client.GRANT_AUTHORIZATION_CODE,
        }


def _list(document: dict[str, Any], key: str, default: list[Any]) -> list[Any]:
    value = document.get(key)
    if not isinstance(value, list | None):
        raise BadMetadata(f"{key} is not a list")
    return default if value is None else value

"""`private_key_jwt`: a client proves itself with a JWT signed by a key that its metadata names."""

import time
from contextlib import suppress
from typing import Any

import jwt
from django.conf import settings
from django.core.cache import cache
from django.urls import reverse

from access.models import Client
from access.oauth import documents
from access.tokens import checksum
from foundation.net.origin import absolute
from foundation.problems import Refused

ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
ALGORITHMS = ["RS256", "PS256", "ES256", "EdDSA"]
_LONGEST_LIFE = 3600
_LEEWAY = 30
_REFETCH_SECONDS = 60


def claimed_client_id(assertion: str) -> str:
    try:
        return str(jwt.decode(assertion, options={"verify_signature": False}).get("sub", ""))
    except (jwt.PyJWTError, RecursionError):
        return ""


def is_valid(assertion: str, client: Client) -> bool:
    try:
        key_id = jwt.get_unverified_header(assertion).get("kid")
    except (jwt.PyJWTError, RecursionError):
        return False
    claims = next(filter(None, (_claims(assertion, key, client) for key in _keys(client, key_id))), None)
    if claims is None or float(claims["exp"]) > time.time() + _LONGEST_LIFE:
        return False
    # The cache is a database table, so an assertion is spent on every instance at once.
    return cache.add(f"assertion:{checksum(client.client_id + claims['jti'])}", True, _LONGEST_LIFE + _LEEWAY)


def _claims(assertion: str, key: Any, client: Client) -> dict[str, Any] | None:
    try:
        return jwt.decode(
            assertion,
            jwt.PyJWK(key).key,
            algorithms=ALGORITHMS,
            audience=[settings.SIGNALBOX_URL, absolute(reverse("oauth2_provider:token"))],
            issuer=client.client_id,
            subject=client.client_id,
            leeway=_LEEWAY,
            options={"require": ["exp", "jti", "sub"]},
        )
    except (jwt.PyJWTError, ValueError, TypeError, KeyError, AttributeError, OverflowError):
        return None


def _keys(client: Client, key_id: str | None) -> list[Any]:
    def matching(jwks: Any) -> list[Any]:
        keys = jwks.get("keys") if isinstance(jwks, dict) else None
        return (
            [k for k in keys if isinstance(k, dict) and key_id in (None, k.get("kid"))]
            if isinstance(keys, list)
            else []
        )

    if not client.jwks_uri:
        return matching(client.jwks)
    name = f"jwks:{checksum(client.jwks_uri)}"
    keys = matching(cache.get(name))
    # An unknown key id may mean that the keys were rotated, but it must not let anyone make us fetch at will.
    if not (keys and cache.get(f"{name}:fresh")) and not cache.get(f"{name}:tried"):
        with suppress(Refused):
            jwks, fresh_for = documents.fetch_json(client.jwks_uri)
            cache.set(name, jwks, documents.LAST_GOOD_COPY.total_seconds())
            cache.set(f"{name}:fresh", True, fresh_for.total_seconds())
        # Set afterwards, so that a request which comes during the fetch is not left without keys.
        cache.set(f"{name}:tried", True, _REFETCH_SECONDS)
    return matching(cache.get(name))

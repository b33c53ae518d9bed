"""Signalbox as an OAuth client of a domain service."""

import hashlib
import re
import time
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus, urlencode

from yarl import URL

from connectors.models import Connection
from foundation.net import outbound
from foundation.problems import Refused
from foundation.text import jsontext
from foundation.text.display import shorten, visible
from foundation.text.jsontext import JSON
from foundation.text.masking import scrub

TIMEOUT = 10


class TokenServerDown(Refused):
    pass


class GrantRejected(Refused):
    """The code or refresh token is no good, and never will be."""


class ClientRejected(Refused):
    """The server does not know this client, or its secret."""


@dataclass(frozen=True)
class OAuthClient:
    token_url: str
    client_id: str
    secret: str = field(default="", repr=False)
    # How the secret is sent: "basic" or "post". If empty, both are tried.
    client_auth: str = ""
    authorize_url: str = ""
    scopes: str = ""
    resource: str = ""
    issuer: str = ""
    # Whether the server promises to send `iss` with its answer to a sign-in.
    sends_issuer: bool = False


# The specification's code, then those of GitHub, Slack and HubSpot.
_DEAD_GRANT = ("invalid_grant", "bad_refresh_token", "bad_verification_code", "invalid_refresh_token", "bad_auth_code")
# The token endpoints and clients that turned out to want the secret in the body.
_wants_post: set[tuple[str, str]] = set()


def authorization_url(
    connection: Connection, client: OAuthClient, *, redirect_uri: str, state: str, verifier: str
) -> str:
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {"response_type": "code", "client_id": client.client_id, "redirect_uri": redirect_uri, "state": state}
    query |= {"code_challenge": challenge, "code_challenge_method": "S256", "scope": client.scopes}
    return f"{client.authorize_url}{'&' if '?' in client.authorize_url else '?'}{_encoded(connection, client, query)}"


def check_answer(connection: Connection, client: OAuthClient, query: Mapping[str, Any]) -> None:
    """Raises Refused unless the browser came back from this client's own server, with a code."""
    issuer = query.get("iss")
    if issuer is None:
        is_ours = not client.sends_issuer
    elif client.issuer:
        is_ours = issuer == client.issuer
    else:
        is_ours = any(
            f"{issuer}/".startswith(f"{URL(url).origin()}/") for url in (client.authorize_url, client.token_url)
        )
    if not is_ours:
        raise Refused(
            f"The answer did not come from the authorization server of {connection.name}, so it was not used."
        )
    if "code" not in query:
        code, words = _code_in(query), shorten(visible(query.get("error_description", "")), 300)
        raise Refused(f"{connection.name} did not grant access ({code or 'it gave no reason'}). {words}".strip())


def _encoded(connection: Connection, client: OAuthClient, own: dict[str, str]) -> str:
    """With the admin's extra parameters. One with an empty value is left out, which is how `resource` is dropped."""
    # The URL's query may hold a credential, which must not reach a person's browser.
    url = connection.url.partition("?")[0] if connection.url_secrets else connection.url
    resource = {"resource": client.resource or url} if connection.type == "mcp" else {}
    return urlencode(
        {name: value for name, value in (resource | connection.auth.get("parameters", {}) | own).items() if value}
    )


async def request_tokens(connection: Connection, client: OAuthClient, **form: str) -> JSON:
    """Returns `token`, `expires_at` and perhaps `refresh_token`."""
    problem, key = f"No token could be had for {connection.name}", (client.token_url, client.client_id)
    way = client.client_auth or ("post" if key in _wants_post else "basic")
    status, answer = await _post_form(connection, client, form, way, problem)
    is_doubtful = client.secret and not client.client_auth and status < 500 and status != 429
    if is_doubtful and not _has_token(answer) and _code_in(answer).lower() not in _DEAD_GRANT:
        other = "basic" if way == "post" else "post"
        second = await _post_form(connection, client, form, other, problem)
        if _has_token(second[1]) or _code_in(second[1]).lower() in _DEAD_GRANT:
            (_wants_post.add if other == "post" else _wants_post.discard)(key)
            status, answer = second
    if connection.is_per_user and status < 300:
        answer = _persons_part(answer, problem)
    if status < 300 and re.fullmatch(r"[!-~]+", str(answer.get("access_token") or "")):
        lifetime = str(answer.get("expires_in"))
        # A little early, so that it does not run out on the way.
        expires_at = time.time() + int(lifetime) * 0.9 if re.fullmatch(r"\d{1,9}", lifetime) else None
        refresh = {"refresh_token": str(answer["refresh_token"])} if answer.get("refresh_token") else {}
        return {"token": str(answer["access_token"]), "expires_at": expires_at, **refresh}
    code, is_busy = _code_in(answer).lower(), status >= 500 or status == 429
    is_client = code in ("invalid_client", "unauthorized_client")
    failure = (
        GrantRejected
        if code in _DEAD_GRANT
        else ClientRejected
        if is_client
        else TokenServerDown
        if is_busy
        else Refused
    )
    raise failure(scrub(f"{problem}: {described(status, answer)}.", [client.secret] if client.secret else []))


async def _post_form(
    connection: Connection, client: OAuthClient, form: dict[str, str], way: str, problem: str
) -> tuple[int, JSON]:
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if client.secret and way == "basic":
        pair = f"{quote_plus(client.client_id)}:{quote_plus(client.secret)}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        # Servers built on the MCP SDKs look for the id in the body too.
        form = form | ({"client_id": client.client_id} if client.resource else {})
    else:
        form = form | {"client_id": client.client_id, "client_secret": client.secret}
    return await post(connection, client.token_url, _encoded(connection, client, form).encode(), headers, problem)


async def post(
    connection: Connection, url: str, body: bytes, headers: dict[str, str], problem: str
) -> tuple[int, JSON]:
    """The status, and the answer if it is a JSON object."""
    headers, egress = headers | {"Accept": "application/json"}, connection.egress_for(url)
    try:
        response = await outbound.request(
            "POST", url, headers=headers, body=body, egress=egress, timeout=TIMEOUT, max_bytes=65536
        )
    except outbound.OutboundError as error:
        raise TokenServerDown(f"{problem}: {error}.") from None
    with suppress(ValueError, TypeError):
        return response.status, dict(jsontext.parse(response.body))
    return response.status, {}


def described(status: int, answer: JSON) -> str:
    """Only the provider's code is shown. Its description may quote what it was sent."""
    code = _code_in(answer)
    return f"its authorization server answered HTTP {status}" + (f" with the error {code}" if code else "")


def _code_in(answer: Mapping[str, Any]) -> str:
    codes = (answer.get("error"), answer.get("status"))
    return next((code for code in codes if isinstance(code, str) and re.fullmatch(r"[\w.-]{1,60}", code, re.ASCII)), "")


def _has_token(answer: JSON) -> bool:
    return bool(answer.get("access_token") or answer.get("authed_user"))


def _persons_part(answer: JSON, problem: str) -> JSON:
    """Slack puts its bot's token at the top, and the person's under `authed_user`."""
    own = answer.get("authed_user")
    if isinstance(own, dict) and own.get("access_token"):
        return own
    if answer.get("token_type") == "bot":
        raise Refused(f"{problem}: it gave only a bot's token. An admin must add `user_scope` to its authorize_url.")
    return answer

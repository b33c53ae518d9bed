"""Signalbox as an OAuth client of a domain service."""

import hashlib
import re
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from urllib.parse import quote_plus, urlencode

from connectors.models import Connection
from foundation.net import outbound
from foundation.problems import Refused
from foundation.text import jsontext
from foundation.text.jsontext import JSON

TIMEOUT = 10


class TokenServerDown(Refused):
    pass


class GrantRejected(Refused):
    """The code or refresh token is no good, and never will be."""


def authorization_url(connection: Connection, *, redirect_uri: str, state: str, verifier: str) -> str:
    auth = connection.auth
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {"response_type": "code", "client_id": auth["client_id"], "redirect_uri": redirect_uri, "state": state}
    query |= {
        "code_challenge": challenge,
        "code_challenge_method": "S256",
        **scope_of(connection),
        **_resource(connection),
    }
    return f"{auth['authorize_url']}{'&' if '?' in auth['authorize_url'] else '?'}{urlencode(query)}"


def scope_of(connection: Connection) -> dict[str, str]:
    return {"scope": connection.auth["scopes"]} if connection.auth.get("scopes") else {}


def _resource(connection: Connection) -> dict[str, str]:
    # The URL's query may hold a credential, which must not reach a person's browser.
    url = connection.url.partition("?")[0] if connection.url_secrets else connection.url
    return {"resource": url} if connection.type == "mcp" else {}


async def request_tokens(connection: Connection, **form: str) -> JSON:
    """Returns `token`, `expires_at` and perhaps `refresh_token`."""
    auth, problem = connection.auth, f"No token could be had for {connection.name}"
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if connection.has_secret or auth["type"] == "client_credentials":
        pair = f"{quote_plus(auth['client_id'])}:{quote_plus(connection.reveal())}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    else:
        form["client_id"] = auth["client_id"]
    body = urlencode(form | _resource(connection)).encode()
    try:
        response = await outbound.request(
            "POST",
            connection.whole_url(auth["token_url"]),
            headers=headers,
            body=body,
            egress=connection.egress_for(auth["token_url"]),
            timeout=TIMEOUT,
            max_bytes=65536,
        )
    except outbound.OutboundError as error:
        raise TokenServerDown(f"{problem}: {error}.") from None
    answer: JSON = {}
    with suppress(ValueError, TypeError):
        answer = dict(jsontext.parse(response.body))
    if connection.is_per_user and response.ok:
        answer = _persons_part(answer, problem)
    if response.ok and re.fullmatch(r"[!-~]+", str(answer.get("access_token") or "")):
        lifetime = str(answer.get("expires_in"))
        # A little early, so that it does not run out on the way.
        expires_at = time.time() + int(lifetime) * 0.9 if re.fullmatch(r"\d{1,9}", lifetime) else None
        refresh = {"refresh_token": str(answer["refresh_token"])} if answer.get("refresh_token") else {}
        return {"token": str(answer["access_token"]), "expires_at": expires_at, **refresh}
    busy = response.status >= 500 or response.status == 429
    failure = GrantRejected if answer.get("error") == "invalid_grant" else TokenServerDown if busy else Refused
    raise failure(f"{problem}: its token endpoint answered HTTP {response.status}.")


def _persons_part(answer: JSON, problem: str) -> JSON:
    """Slack puts its bot's token at the top, and the person's under `authed_user`."""
    own = answer.get("authed_user")
    if isinstance(own, dict) and own.get("access_token"):
        return own
    if answer.get("token_type") == "bot":
        raise Refused(f"{problem}: it gave only a bot's token. An admin must add `user_scope` to its authorize_url.")
    return answer

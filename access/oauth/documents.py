"""Client ID Metadata Documents: the client's id is the HTTPS URL of its own description."""

import logging
import re
from datetime import timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.cache import cache
from django.utils import timezone

from access.models import Client
from access.oauth import redirects
from access.oauth.client_metadata import NONE, PRIVATE_KEY_JWT, BadMetadata, ClientMetadata
from access.oauth.known_hosts import KNOWN_DOCUMENTS
from access.tokens import checksum
from foundation.concurrency.threads import wait_for
from foundation.net import outbound
from foundation.problems import Refused
from foundation.text import jsontext

logger = logging.getLogger(__name__)

# Anyone can name a document, so it is fetched with no tenant's grants: from public addresses only.
EGRESS = outbound.EgressPolicy()
TIMEOUT = 5
_MAX_BYTES = 32 * 1024
_RETRY_AFTER = timedelta(seconds=60)
_FRESH_SECONDS = (60, 3600, 86400)  # at least, by default, at most
LAST_GOOD_COPY = timedelta(days=7)


class Unreachable(Refused):
    """The fetch failed in a way that says nothing about the client."""


def is_document_url(client_id: str) -> bool:
    if not (client_id.startswith("https://") and len(client_id) <= 255 and redirects.is_acceptable(client_id)):
        return False
    path = urlsplit(client_id).path
    return len(path) > 1 and {".", ".."}.isdisjoint(unquote(path).split("/"))


def fetch_json(url: str) -> tuple[Any, timedelta]:
    """A JSON document, and how long it stays fresh."""
    try:
        response = wait_for(
            outbound.request(
                "GET",
                url,
                headers={"Accept": "application/json"},
                egress=EGRESS,
                timeout=TIMEOUT,
                max_bytes=_MAX_BYTES,
            )
        )
    except outbound.OutboundError as error:
        raise Unreachable(str(error).partition(", which the operator")[0]) from None
    if response.status in (404, 410):
        raise BadMetadata(f"it is gone (HTTP {response.status})")
    if response.status != 200:
        raise Unreachable(f"its server answered HTTP {response.status}")
    try:
        document = jsontext.parse(response.body if response.complete else b"")
    except ValueError:
        raise Unreachable(f"it is not JSON of up to {_MAX_BYTES // 1024} KiB") from None
    return document, _freshness(response.headers.get("Cache-Control", "").lower())


def _freshness(cache_control: str) -> timedelta:
    shortest, default, longest = _FRESH_SECONDS
    max_age = re.search(r"\bmax-age=(\d{1,9})", cache_control)
    seconds = 0 if re.search("no-store|no-cache", cache_control) else int(max_age[1]) if max_age else default
    return timedelta(seconds=min(max(seconds, shortest), longest))


def client_for(client_id: str) -> Client:
    """The client that this URL describes, fetched unless a fresh copy is stored. Raises Refused with the reason."""
    client: Client | None = Client.objects.filter(client_id=client_id).first()
    if client is None:
        failure_key = f"document-failure:{checksum(client_id)}"
        try:
            if earlier := cache.get(failure_key):
                raise Refused(earlier)
            return _fetch(client_id)
        except (Unreachable, BadMetadata) as error:
            cache.set(failure_key, str(error), _RETRY_AFTER.seconds)
            raise
    client = refreshed(client)
    if not client.is_usable():
        raise Refused(client.fetch_error)
    return client


def refreshed(client: Client) -> Client:
    """The client after a new fetch, if one is due. The last good copy stays in use while its server is unreachable."""
    now = timezone.now()
    stored = Client.objects.filter(pk=client.pk)
    # Whoever wins this update does the fetch.
    if not stored.filter(cimd_expires_at__lte=now).update(cimd_expires_at=now + _RETRY_AFTER):
        return client
    try:
        return _fetch(client.client_id)
    except Unreachable as error:
        # A known host's site may block us permanently, so its copy never expires.
        keep = client.client_id in KNOWN_DOCUMENTS and client.is_usable()
        stored.update(fetch_error=str(error), **({"usable_until": now + LAST_GOOD_COPY} if keep else {}))
    except BadMetadata as error:
        stored.update(fetch_error=str(error), usable_until=now)
    client.refresh_from_db()
    return client


def _fetch(client_id: str) -> Client:
    problem = ""
    try:
        document, fresh_for = fetch_json(client_id)
    except Unreachable as error:
        logger.warning("The client metadata document %s could not be fetched: %s", client_id, error)
        if client_id not in KNOWN_DOCUMENTS or Client.objects.filter(client_id=client_id).exists():
            raise
        document, fresh_for, problem = KNOWN_DOCUMENTS[client_id] | {"client_id": client_id}, _RETRY_AFTER, str(error)
    metadata = ClientMetadata.read(document, methods=(NONE, PRIVATE_KEY_JWT))
    if document.get("client_id") != client_id:
        raise BadMetadata("its client_id is not its own URL")
    if not metadata.name or "client_secret" in document:
        raise BadMetadata("it must have a client_name, and no client_secret")
    now = timezone.now()
    state = {"cimd_expires_at": now + fresh_for, "usable_until": now + LAST_GOOD_COPY, "fetch_error": problem}
    client: Client = Client.objects.update_or_create(
        client_id=client_id, defaults={**metadata.columns(), **state, "registration_source": "cimd"}
    )[0]
    return client

"""Dynamic client registration, for hosts that have no metadata document."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from access import throttle
from access.clients import new_client_id
from access.models import Client
from access.oauth.client_metadata import NONE, SECRET_METHODS, BadMetadata, ClientMetadata
from access.oauth.token_views import oauth_error
from access.tokens import new_token
from foundation.scope import all_tenants
from foundation.text import jsontext
from tenants.clients import SELF_REGISTERED

_MAX_BYTES = 32 * 1024
# A client that nobody has consented to is forgotten after this. One that was ever used is kept.
UNUSED_LIFETIME = timedelta(days=7)


@require_POST
def register(request: HttpRequest) -> HttpResponse:
    if not throttle.allows("register", throttle.address_of(request), per_minute=30):
        response = oauth_error("temporarily_unavailable", "Too many registrations. Try again in a minute.", 429)
        response["Retry-After"] = "60"
        return response
    try:
        document = jsontext.parse(request.read(_MAX_BYTES))
        metadata = ClientMetadata.read(document, methods=(NONE, *SECRET_METHODS))
    except ValueError:
        return oauth_error("invalid_client_metadata", f"The body must be JSON of up to {_MAX_BYTES // 1024} KiB.")
    except BadMetadata as refusal:
        return oauth_error(refusal.error, f"The registration was refused: {refusal}.")
    method, secret, now = metadata.auth_methods[0], new_token(), timezone.now()
    columns = metadata.columns() | {"name": metadata.name or "Unnamed client", "auth_methods": [method]}
    client = Client.objects.create(
        **columns,
        client_id=new_client_id(SELF_REGISTERED),
        client_secret=secret,
        registration_source="dcr",
        usable_until=now + UNUSED_LIFETIME,
    )
    registered = {
        "client_id": client.client_id,
        "client_id_issued_at": int(now.timestamp()),
        "client_name": client.name,
        "redirect_uris": metadata.redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
        **({} if method == NONE else {"client_secret": secret, "client_secret_expires_at": 0}),
    }
    return JsonResponse(registered, status=201, headers={"Cache-Control": "no-store"})


def clear_unused_clients() -> None:
    with all_tenants():
        Client.objects.filter(usable_until__lt=timezone.now(), authorizations=None).delete()

"""Which OAuth clients a tenant lets in. A client's id says what sort it is."""

from collections.abc import Collection
from urllib.parse import urlsplit

SELF_REGISTERED = "dcr_"
PRE_REGISTERED = "app_"
SERVICE = "svc_"
PERSONAL_TOKEN = "token:"
CONSOLE = "signalbox-console"


def is_admitted(client_id: str, *, allowed: Collection[str], blocked: Collection[str]) -> bool:
    """An entry is a client id, the host of a metadata document, `unverified` or `tokens`. A block always wins."""
    if not (allowed or blocked) or client_id == CONSOLE:
        return True
    names = {client_id}
    if client_id.startswith("https://"):
        names.add((urlsplit(client_id).hostname or "").rstrip("."))
    elif client_id.startswith(SELF_REGISTERED):
        names.add("unverified")
    elif client_id.startswith(PERSONAL_TOKEN):
        names.add("tokens")
    is_the_tenants_own = client_id.startswith((PRE_REGISTERED, SERVICE))
    return names.isdisjoint(blocked) and (not allowed or is_the_tenants_own or not names.isdisjoint(allowed))

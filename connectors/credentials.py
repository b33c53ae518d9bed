"""A connection's credential, as request headers."""

from base64 import b64encode
from dataclasses import dataclass, field

from connectors.models import Connection


@dataclass(frozen=True)
class Credential:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Each spelling that must not come back in a reply.
    secrets: tuple[str, ...] = field(default=(), repr=False)


def credential_for(connection: Connection) -> Credential:
    if not connection.auth:
        return Credential()
    secret = connection.reveal()
    match connection.auth["type"]:
        case "header":
            return Credential({connection.auth["header"]: secret}, (secret,))
        case "basic":
            pair = b64encode(f"{connection.auth['username']}:{secret}".encode()).decode()
            return Credential({"Authorization": f"Basic {pair}"}, (secret, pair))
    return Credential({"Authorization": f"Bearer {secret}"}, (secret,))

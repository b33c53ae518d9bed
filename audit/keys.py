"""The installation's audit keys. A migration makes them."""

from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from audit.models import SigningKey
from audit.seals import Sealer
from foundation.concurrency.threads import in_database
from foundation.problems import Refused


def _stored() -> SigningKey:
    stored = SigningKey.objects.filter(pk=1, seal_key__isnull=False).first()
    if stored is None:
        raise Refused("The audit keys are missing from the database. Restore audit_signingkey from a backup.")
    return stored


def private_key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(_stored().seed))


def public_key_pem() -> str:
    return private_key().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


@cache
def sealer() -> Sealer:
    return Sealer(bytes.fromhex(_stored().seal_key))


async def sealer_async() -> Sealer:
    return sealer() if sealer.cache_info().currsize else await in_database(sealer)

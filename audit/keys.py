"""The installation's signing key."""

import secrets

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from audit.models import SigningKey


def private_key() -> Ed25519PrivateKey:
    stored, _ = SigningKey.objects.get_or_create(pk=1, defaults={"seed": secrets.token_hex(32)})
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(stored.seed))


def public_key_pem() -> str:
    return private_key().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()

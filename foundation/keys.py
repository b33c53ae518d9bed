"""Purpose-specific keys, all derived from the operator's root keys. The first root key writes; every one reads."""

from base64 import urlsafe_b64encode
from functools import cache

from cryptography.fernet import Fernet, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings


def derive(purpose: str) -> list[bytes]:
    return [
        HKDF(SHA256(), length=32, salt=None, info=f"signalbox/{purpose}".encode()).derive(root.encode())
        for root in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    ]


@cache
def storage_cipher(purpose: str = "storage") -> MultiFernet:
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in derive(purpose)])

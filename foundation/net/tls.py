"""TLS for one connection: its own certificate authority, and a client certificate."""

import os
import ssl
from contextlib import ExitStack
from functools import lru_cache
from typing import NamedTuple

# What a server sends when it will not accept our certificate, or wants one and got none.
_REJECTIONS = ("CERTIFICATE_REQUIRED", "BAD_CERTIFICATE", "UNKNOWN_CA", "CERTIFICATE_EXPIRED", "CERTIFICATE_UNKNOWN")
# A pipe holds this much on every platform.
MAX_PEM = 16_000


class Tls(NamedTuple):
    """All in PEM. With a `ca`, the public authorities are trusted only if `also_public` is set."""

    ca: str = ""
    certificate: str = ""
    key: str = ""
    also_public: bool = False

    def __repr__(self) -> str:
        return "Tls(...)"


@lru_cache(maxsize=256)
def context_for(tls: Tls) -> ssl.SSLContext:
    """Raises ValueError for PEM that cannot be used."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    # So that an intermediate authority, or a server's own certificate, can be the one that is trusted.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if tls.also_public or not tls.ca:
        context.load_default_certs()
    try:
        if tls.ca:
            context.load_verify_locations(cadata=tls.ca.encode("ascii", "ignore").decode())
    except ssl.SSLError:
        raise ValueError("this is not a certificate in PEM, which begins with -----BEGIN CERTIFICATE-----") from None
    if tls.certificate:
        _load_identity(context, tls.certificate, tls.key)
    return context


def _load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """`ssl` reads these only from files. Pipes keep the key off the disk."""
    with ExitStack() as stack:
        paths = []
        for pem in (certificate, key):
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            with open(writing, "wb") as pipe:
                pipe.write(pem.encode()[:MAX_PEM])
            paths.append(f"/dev/fd/{reading}")
        try:
            context.load_cert_chain(*paths, password="")  # type: ignore[misc]
        except OSError:
            # On a pipe, OpenSSL's own reason is lost.
            raise ValueError(
                "give a certificate and the private key that belongs to it, in PEM with no passphrase"
            ) from None


def rejected_our_certificate(error: BaseException | None) -> bool:
    """With TLS 1.3 this comes after the request was written, but the server has not read it."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__
    return any(reason in str(error) for reason in _REJECTIONS) and "ALERT" in str(error)

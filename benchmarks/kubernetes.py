"""Kubernetes' own OpenAPI description, from an API server that is started on loopback for as long as that takes."""

import http.client
import os
import secrets
import shutil
import ssl
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks import rig


def description() -> bytes | None:
    """None unless kube-apiserver and etcd are on PATH or in .real/bin."""
    places = os.pathsep.join([os.environ.get("PATH", ""), str(rig.ROOT / ".real/bin")])
    etcd, apiserver = (shutil.which(name, path=places) for name in ("etcd", "kube-apiserver"))
    if not (etcd and apiserver):
        return None
    with tempfile.TemporaryDirectory() as name:
        folder, token, authority, port = Path(name), secrets.token_hex(16), trustme.CA(), rig.free_port()
        clients, peers = (f"http://127.0.0.1:{rig.free_port()}" for _ in range(2))
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        key = rsa.generate_private_key(65537, 2048)
        (folder / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        (folder / "tokens.csv").write_text(f"{token},bench,1,system:masters\n")
        store = [etcd, f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
        store += [f"--{flag}={clients}" for flag in ("listen-client-urls", "advertise-client-urls")]
        store += [f"--{flag}={peers}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")]
        command = [
            *(apiserver, f"--etcd-servers={clients}", f"--secure-port={port}", f"--cert-dir={folder}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *(f"--{flag}={folder}/tls.pem" for flag in ("tls-cert-file", "tls-private-key-file")),
            *(f"--service-account-{flag}={folder}/key.pem" for flag in ("key-file", "signing-key-file")),
            *("--service-account-issuer=https://127.0.0.1", f"--token-auth-file={folder}/tokens.csv"),
            "--service-cluster-ip-range=10.96.0.0/24",
        ]
        with rig.Service(store), rig.Service(command) as server:
            try:
                return _once_ready(server, port, authority, token)
            finally:
                # It has nothing to keep, and an orderly stop takes seconds.
                server.process.kill()


def _once_ready(server: rig.Service, port: int, authority: trustme.CA, token: str) -> bytes:
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())

    def get(path: str) -> bytes | None:
        with suppress(OSError), closing(http.client.HTTPSConnection("127.0.0.1", port, context=trust)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}", "Accept": "application/json"})
            response = connection.getresponse()
            return response.read() if response.status == 200 else None
        return None

    while time.perf_counter() < server.started + 120 and server.process.poll() is None:
        if get("/readyz") and (found := get("/openapi/v2")):
            return found
        time.sleep(0.1)
    sys.exit(f"kube-apiserver did not start:\n{server.output}")

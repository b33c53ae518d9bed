"""Third-party servers, started on loopback for the whole run."""

import os
import re
import secrets
import shutil
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from catalog.formats import yamltext
from tests.support.processes import ROOT, free_port
from tests.support.world import eventually

GITEA = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.fail(f"{names[0]} is not installed")


@contextmanager
def running(command, client, probe, **options):
    """Until the block ends. It begins once `probe` answers 200."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)

        def is_up():
            assert process.poll() is None, output.seek(0) or output.read()
            try:
                return client.get(probe).status_code == 200
            except httpx2.TransportError:
                return False

        try:
            eventually(is_up, 120)
            yield client
        finally:
            process.kill()
            process.wait()


def client_of(url, **options):
    return httpx2.Client(base_url=url, trust_env=False, timeout=60, **options)


@pytest.fixture(scope="session")
def gitea():
    with tempfile.TemporaryDirectory() as name:
        folder, port, is_root = Path(name), free_port(), os.geteuid() == 0
        # It will not run as root, and another user may have no way to the folder that it is installed in.
        user = "nobody" if is_root else Path.home().owner()
        binary = shutil.copy(program("gitea"), folder)
        (folder / "app.ini").write_text(GITEA.format(user=user, folder=folder, port=port))
        for path in (folder, folder / "app.ini") if is_root else ():
            shutil.chown(path, user)
        options = {"env": {"HOME": name, "USER": user, "PATH": os.environ["PATH"]}, "cwd": name}
        options |= {"user": user} if is_root else {}
        command, password = [binary, "--config", folder / "app.ini"], secrets.token_urlsafe(16)
        person = ["--username", "ops", "--password", password, "--email", "ops@acme.example", "--admin"]
        for step in (["migrate"], ["admin", "user", "create", *person, "--must-change-password=false"]):
            subprocess.run([*command, *step], check=True, capture_output=True, **options)
        with running([*command, "web"], client_of(f"http://127.0.0.1:{port}"), "/api/healthz", **options) as client:

            def token(name, *scopes):
                wanted = {"name": name, "scopes": scopes}
                return client.post("/api/v1/users/ops/tokens", json=wanted, auth=("ops", password)).json()["sha1"]

            client.pack_token = token("pack", "write:repository", "write:issue")
            client.headers["Authorization"] = f"Bearer {token('tests', 'write:repository', 'write:user')}"
            yield client


@pytest.fixture(scope="session")
def cluster_authority():
    """Unlike `authority`, nothing trusts it unless it is told to."""
    return trustme.CA()


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory, cluster_authority):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(16)
    etcd, peer, port = (f"127.0.0.1:{free_port()}" for _ in range(3))
    certificate = cluster_authority.issue_cert("127.0.0.1")
    cluster_authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()
    )
    (folder / "accounts.pem").write_bytes(key)
    (folder / "tokens.csv").write_text(f"{token},ops,1,system:masters\n")
    store = [program("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default=http://{peer}"]
    store += [f"--{flag}=http://{etcd}" for flag in ("listen-client-urls", "advertise-client-urls")]
    store += [f"--{flag}=http://{peer}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")]
    server = [
        *(program("kube-apiserver"), f"--etcd-servers=http://{etcd}", f"--secure-port={port.partition(':')[2]}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--{flag}={folder}/tls.pem" for flag in ("tls-cert-file", "tls-private-key-file")),
        *(f"--service-account-{flag}={folder}/accounts.pem" for flag in ("key-file", "signing-key-file")),
        *("--service-account-issuer=https://127.0.0.1", f"--token-auth-file={folder}/tokens.csv"),
        *("--service-cluster-ip-range=10.96.0.0/24", f"--cert-dir={folder}"),
        *(f"--client-ca-file={folder}/ca.pem", "--authorization-mode=RBAC"),
    ]
    trust = ssl.create_default_context(cadata=cluster_authority.cert_pem.bytes().decode())
    client = client_of(f"https://{port}", verify=trust, headers={"Authorization": f"Bearer {token}"})
    with ExitStack() as stack:
        stack.enter_context(running(store, client_of(f"http://{etcd}"), "/health"))
        yield stack.enter_context(running(server, client, "/api/v1/namespaces/default"))


@pytest.fixture(scope="session")
def cluster_access(kubernetes, cluster_authority):
    """A connection with a client certificate, whose user has only the role that the manual gives."""
    role = re.search(r"```yaml\n(apiVersion: rbac.*?)```", (ROOT / "docs/packs.md").read_text(), re.DOTALL)[1]
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    kubernetes.post(f"{rbac}/clusterroles", json=yamltext.load(role)).raise_for_status()
    binding = {"roleRef": {"kind": "ClusterRole", "name": "signalbox"}, "metadata": {"name": "signalbox"}}
    binding["subjects"] = [{"kind": "User", "name": "signalbox"}]
    kubernetes.post(f"{rbac}/clusterrolebindings", json=binding).raise_for_status()
    review = {"spec": {"user": "signalbox", "resourceAttributes": {"verb": "list", "resource": "namespaces"}}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: kubernetes.post(reviews, json=review).json()["status"]["allowed"])
    identity = cluster_authority.issue_cert("signalbox.example", common_name="signalbox")
    pems = cluster_authority.cert_pem, identity.cert_chain_pems[0], identity.private_key_pem
    ca, certificate, key = (pem.bytes().decode() for pem in pems)
    return {
        "url": str(kubernetes.base_url),
        "ca": ca,
        "client_certificate": {"certificate": certificate, "secret": key},
    }


@pytest.fixture(scope="session")
def alertmanager(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("alertmanager"), free_port()
    (folder / "config.yml").write_text("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    command = [program("prometheus-alertmanager", "alertmanager"), f"--config.file={folder}/config.yml"]
    command += [f"--storage.path={folder}", f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    with running(command, client_of(f"http://127.0.0.1:{port}"), "/-/ready") as client:
        yield client


@pytest.fixture
def nginx(tmp_path, deploys):
    """In front of `deploys`, and compressing what it says."""
    port = free_port()
    folders = " ".join(f"{name}_temp_path {tmp_path};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {tmp_path}/pid; error_log stderr; events {{}}
        http {{ access_log off; {folders} gzip on; gzip_types application/json; gzip_min_length 1;
                server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {deploys.url}; }} }} }}"""
    )
    command = [program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]
    with running(command, client_of(f"http://127.0.0.1:{port}"), "/services/checkout") as client:
        yield client

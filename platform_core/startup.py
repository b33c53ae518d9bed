"""What must be true before a command touches the database. Each refusal names its fix."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from urllib.parse import urlsplit

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from audit import keys, triggers
from foundation.net.origin import LOOPBACK_HOSTS, is_loopback
from foundation.problems import Refused
from platform_core import home

_SHORTEST_KEY = 50
_SHORTEST_TOKEN = 20
_EXTRAS = (
    ("REDIS_URL", "redis", "redis"),
    ("OTEL_EXPORTER_OTLP_ENDPOINT", "opentelemetry-exporter-otlp-proto-http", "otel"),
)


def require_sound_settings() -> None:
    url = urlsplit(settings.SIGNALBOX_URL)
    if url.scheme not in ("http", "https") or not url.hostname or url.path or url.query or url.username:
        raise Refused("SIGNALBOX_URL must be an origin with no path, such as https://signalbox.example.com.")
    if url.scheme == "http" and not is_loopback(settings.SIGNALBOX_URL):
        raise Refused("SIGNALBOX_URL must use https unless it is a loopback address. Put a TLS proxy in front.")
    for setting, module, extra in _EXTRAS:
        if getattr(settings, setting) and not any(distributions(name=module)):
            raise Refused(f"{setting} is set, so install signalbox-mcp[{extra}].")
    if not home.root_keys():
        raise Refused(f"There is no Signalbox in {home.folder()} yet. Run `signalbox migrate`, or set SIGNALBOX_HOME.")
    if any(len(key) < _SHORTEST_KEY or len(set(key)) < 5 for key in home.root_keys()):
        raise Refused(
            f"Each of SIGNALBOX_KEYS needs {_SHORTEST_KEY} random characters or more, as from `openssl rand -hex 32`."
        )


def require_fit_to_serve(host: str) -> None:
    if host not in LOOPBACK_HOSTS and not os.environ.get("SIGNALBOX_URL"):
        raise Refused(
            f"Listening on {host} would take passwords and tokens from the network without TLS. Put a TLS proxy in "
            "front, and set SIGNALBOX_URL to its https:// origin."
        )
    if 0 < len(settings.SIGNALBOX_METRICS_TOKEN) < _SHORTEST_TOKEN:
        raise Refused(
            f"SIGNALBOX_METRICS_TOKEN needs {_SHORTEST_TOKEN} characters or more, as from `openssl rand -hex 16`."
        )


def require_matching_keys() -> None:
    with explaining_wrong_keys():
        keys.private_key()


@contextmanager
def explaining_wrong_keys() -> Iterator[None]:
    try:
        yield
    except InvalidToken:
        raise Refused(
            "This database was set up with other keys. Give every instance the same SIGNALBOX_KEYS, or the same "
            "`keys` file in its data folder."
        ) from None


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def require_ready() -> None:
    require_sound_settings()
    if not is_migrated():
        raise Refused("The database is not up to date. Run `signalbox migrate`.")
    require_matching_keys()


def require_audit_triggers() -> None:
    if missing := triggers.missing():
        raise Refused(
            f"The audit log is not protected: its triggers are missing or disabled ({', '.join(missing)}). Run "
            "`signalbox migrate` to restore them, then verify each log with `signalbox audit checkpoint --tenant T`."
        )

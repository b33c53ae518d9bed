"""What must be true before a command touches the database. Each refusal names its fix."""

from urllib.parse import urlsplit

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from audit import keys
from foundation.origin import is_loopback
from foundation.problems import Refused
from platform_core import home

_SHORTEST_KEY = 50


def require_sound_settings() -> None:
    url = urlsplit(settings.SIGNALBOX_URL)
    if url.scheme not in ("http", "https") or not url.hostname or url.path or url.query or url.username:
        raise Refused("SIGNALBOX_URL must be an origin with no path, such as https://signalbox.example.com.")
    if url.scheme == "http" and not is_loopback(settings.SIGNALBOX_URL):
        raise Refused("SIGNALBOX_URL must use https unless it is a loopback address. Put a TLS proxy in front.")
    if not home.root_keys():
        raise Refused(f"There is no Signalbox in {home.folder()} yet. Run `signalbox migrate`, or set SIGNALBOX_HOME.")
    if min(map(len, home.root_keys())) < _SHORTEST_KEY:
        raise Refused(
            f"Each of SIGNALBOX_KEYS needs {_SHORTEST_KEY} characters or more, as from `openssl rand -hex 32`."
        )


def require_matching_keys() -> None:
    try:
        keys.private_key()
    except InvalidToken:
        raise Refused(
            "This database was set up with other keys. Give every instance the same SIGNALBOX_KEYS, or the same "
            "`keys` file in its data folder."
        ) from None


def require_ready() -> None:
    require_sound_settings()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise Refused("The database is not up to date. Run `signalbox migrate`.")
    require_matching_keys()

"""The data folder. It is read before Django's settings exist."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

DEFAULT_URL = "http://localhost:8000"


def folder() -> Path:
    return Path(os.environ.get("SIGNALBOX_HOME") or "~/.signalbox").expanduser().resolve()


def _read(name: str) -> str:
    path = folder() / name
    return path.read_text(encoding="utf-8-sig").strip() if path.exists() else ""


def root_keys() -> list[str]:
    """The current key, then any older ones. Empty until `create` has run."""
    return (os.environ.get("SIGNALBOX_KEYS") or _read("keys")).replace(",", " ").split()


def public_url() -> str:
    return (os.environ.get("SIGNALBOX_URL") or _read("url") or DEFAULT_URL).strip().rstrip("/").lower()


def remember_url(url: str) -> None:
    """Without SIGNALBOX_URL, links from other commands lead to wherever `serve` last listened."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder() / "url").write_text(url + "\n")


def is_empty() -> bool:
    """Whether there is no installation here, and none is named elsewhere."""
    return not (os.environ.get("DATABASE_URL") or (folder() / "signalbox.sqlite3").exists())


def create() -> None:
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.environ.get("DATABASE_URL"):
        (folder() / "signalbox.sqlite3").touch(mode=0o600)
    if not root_keys():
        with suppress(FileExistsError), open(folder() / "keys", "x", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            file.write(secrets.token_urlsafe(48) + "\n")

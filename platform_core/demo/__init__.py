"""`signalbox demo`: two fictional tenants on the `incidents` example app."""

import os

from platform_core import home


def use_own_folder() -> None:
    """Keep the demo away from whatever real installation the environment describes."""
    folder = home.folder() / "demo"
    for name in list(os.environ):
        if name.startswith(("SIGNALBOX_", "OTEL_")) or name in ("DATABASE_URL", "EMAIL_URL", "REDIS_URL"):
            del os.environ[name]
    os.environ.update(SIGNALBOX_HOME=str(folder), DJANGO_SETTINGS_MODULE="platform_core.demo.settings")

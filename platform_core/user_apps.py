"""Refusing an app of the operator's whose name would be mistaken for one of ours. It runs before any app is loaded."""

from importlib.util import find_spec
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

PACKAGES = (
    *("access", "approvals", "audit", "catalog", "connectors", "console"),
    *("foundation", "gateway", "mcp_endpoint", "platform_core", "tenants"),
)


def require_own_names(names: list[str], our_apps: list[str]) -> None:
    for name in names:
        if (package := name.partition(".")[0]) in PACKAGES or name in our_apps:
            raise ImproperlyConfigured(
                f"SIGNALBOX_APPS has {name}, but Signalbox already uses the name {package}. Rename your package, for "
                f"example to my_{package}."
            )
    home = Path(__file__).resolve().parents[1]
    for package in PACKAGES:
        spec = find_spec(package)
        if spec and spec.origin and Path(spec.origin).resolve().parents[1] != home:
            raise ImproperlyConfigured(
                f"{spec.origin} hides Signalbox's own package {package}. Rename it, or take its folder off PYTHONPATH."
            )

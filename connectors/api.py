"""The public API for Python tools. It is all that a domain app should import from Signalbox."""

from connectors.python.content import Audio, Image, Link, Resource
from connectors.python.context import Context, Stale, ToolError
from connectors.python.registry import tool
from foundation.scope import tenant_scope
from tenants.scoping import TenantManager, TenantModel

__all__ = [
    "Audio",
    "Context",
    "Image",
    "Link",
    "Resource",
    "Stale",
    "TenantManager",
    "TenantModel",
    "ToolError",
    "tenant_scope",
    "tool",
]

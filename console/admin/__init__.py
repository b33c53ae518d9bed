"""Importing this registers the console's admin classes."""

from django.contrib.admin import site

from console.admin import activity, audit, catalog, connections, credentials, people, policies, tenant, tools

__all__ = [
    "activity",
    "audit",
    "catalog",
    "connections",
    "credentials",
    "people",
    "policies",
    "site",
    "tenant",
    "tools",
]

"""Importing this registers the console's admin classes."""

from django.contrib.admin import site

from console.admin import activity, audit, catalog, credentials, people, tenant

__all__ = ["activity", "audit", "catalog", "credentials", "people", "site", "tenant"]

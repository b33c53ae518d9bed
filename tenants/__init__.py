"""Tenants, users, members, roles, groups and tenant scoping."""

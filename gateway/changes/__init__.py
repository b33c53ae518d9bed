"""Edits to a tenant's configuration: what one would do to calls, and its review by a second admin."""

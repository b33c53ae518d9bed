"""Reaching a domain service, over HTTP or through a Python function."""

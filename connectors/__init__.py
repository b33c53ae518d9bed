"""Reaching a domain service, over HTTP or MCP, or through a Python function."""

"""Turning an OpenAPI description or an MCP server's listings into catalog items."""

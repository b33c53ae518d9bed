"""Another MCP server, reached with the official client."""

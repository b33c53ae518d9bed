"""One handler for each MCP method."""

"""The MCP endpoint: HTTP framing and dispatch for both protocol eras. It holds no business rules."""

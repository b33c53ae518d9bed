"""Another MCP server. Start at `connector.py`.

The official SDK supplies the wire types and header rules. Its client is not used, because it cannot share a session
between processes, and does not say whether a request that failed had left.
"""

"""Using a connector: calls, listings, connection tests and drift checks."""

"""The life of a write or a long-running read, from its record to its outcome."""

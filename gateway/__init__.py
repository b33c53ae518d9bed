"""The call pipeline, operations and their worker."""

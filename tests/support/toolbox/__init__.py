"""Python tools for the tests, built on the public API alone."""

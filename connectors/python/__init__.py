"""Tools that are Python functions in an app that the operator installed."""

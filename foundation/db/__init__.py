"""Statements sent straight from the event loop, the change feed, and paging."""

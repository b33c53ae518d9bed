"""Outbound HTTP with its address guard, and this installation's own origin."""

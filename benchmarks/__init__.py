"""Measurements. Each starts its own servers on loopback, checks every reply, and stops by itself."""

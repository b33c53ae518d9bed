"""Wiring: settings, URLs, the ASGI application, the `signalbox` command and health checks."""

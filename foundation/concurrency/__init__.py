"""Event loops, threads, batching and graceful stopping."""

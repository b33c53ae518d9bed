"""Rate limits, concurrency limits and limits on open streams."""

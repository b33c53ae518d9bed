"""What each process counts for Prometheus. No label holds a tenant's, a person's or a tool's name."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Histogram(
    "signalbox_mcp_request_seconds",
    "MCP requests that were dispatched, by how they ended.",
    ["method", "result"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
UNDISPATCHED = Counter("signalbox_mcp_turned_away", "MCP requests that failed the token check, by status.", ["status"])
STREAMS = Gauge("signalbox_open_streams", "Listen streams and inboxes that are open.", multiprocess_mode="livesum")

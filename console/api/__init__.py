"""The REST API. It calls the same functions as the console, and it cannot decide an approval."""

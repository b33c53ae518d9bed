"""The few things that several layers need."""

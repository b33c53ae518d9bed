"""The outbox, and one file for each channel that it delivers through."""

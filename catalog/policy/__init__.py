"""Rules and their conditions, which decide what happens to a call."""

"""The worker, and the periodic jobs such as retention, statistics and checkpoints."""

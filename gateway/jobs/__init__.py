"""The worker, and the periodic jobs for retention and statistics."""

"""From a host's request to its answer. Start at `pipeline.py`."""

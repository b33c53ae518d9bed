"""JSON, durations, masking, and showing untrusted text."""

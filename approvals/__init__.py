"""Approval requests, decisions, quorum, and what makes an approval valid. This layer decides and never executes."""

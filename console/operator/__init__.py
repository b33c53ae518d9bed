"""The operator's pages. They show settings and counts, and nothing that a tenant has curated or done."""

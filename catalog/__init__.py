"""What admins curate: tools and their rules, runbooks, prompts and toolsets, with versions and bundles."""

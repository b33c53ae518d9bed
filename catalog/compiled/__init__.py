"""What calls read: a tenant's tools, prompts and exposure at one catalog revision."""

"""Pages that are not a model's list or form."""

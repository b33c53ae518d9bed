"""The append-only chain, its checkpoints, export and verification. It stores plain ids, never foreign keys."""

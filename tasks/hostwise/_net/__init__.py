"""The HTTP layer: one fetch at a time, bounded in size and time. It knows nothing of Redis or settings."""

"""The truth, in Redis. What must be atomic is one script in lua/; docs/storage.md describes the keys."""

"""The truth, in Redis. Each change is one atomic script in lua/; docs/storage.md describes the keys."""

"""The shared state in Redis. Each change that must be atomic is one script in lua/, and keys.py lists the keys."""

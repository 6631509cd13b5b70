"""WARC records, and the folder or bucket that holds them. Nothing here knows of Redis or settings."""

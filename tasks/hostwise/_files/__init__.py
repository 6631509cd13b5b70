"""Files in and out: WARC records, blob stores, URL lists and exports. Nothing here knows of Redis or settings."""

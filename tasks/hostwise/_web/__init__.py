"""Pure parsers of web content: no I/O, no Redis, no settings."""

"""The browser. It has no network: each request of a page goes through the frontier and is answered from the archive."""

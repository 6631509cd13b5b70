"""Looks after what a crawl has stored: expiry, lost copies, and the count of its bytes."""

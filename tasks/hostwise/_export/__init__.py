"""Writes a crawl out in the formats that other tools read."""

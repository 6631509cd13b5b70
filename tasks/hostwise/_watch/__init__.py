"""Standing crawls: URLs that are visited again and again, and the log of their changes."""

"""Processes: the embedded Redis server, and the supervisor of workers."""

"""Celery, the supervisor and the embedded server."""

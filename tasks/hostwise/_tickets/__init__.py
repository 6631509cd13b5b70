"""Hearing back: tickets, callbacks, and requests as steps of a Celery canvas. docs/tickets.md tells how it works."""

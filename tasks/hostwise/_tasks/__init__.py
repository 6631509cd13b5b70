"""The Celery side: the app, its two tasks, and what runs beside them in a worker."""

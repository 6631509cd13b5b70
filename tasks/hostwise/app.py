"""The Celery app, for `celery -A hostwise.app worker -P gevent` and `celery -A hostwise.app flower`."""

from hostwise._settings.sources import worker_settings
from hostwise._worker.celery_app import create_app

__all__ = ["app"]

app = create_app(worker_settings)

"""Joins hostwise to the user's Celery app."""

import os
from typing import Any
from weakref import WeakSet

from celery import Celery

from hostwise._api.crawler import Crawler, LazyCrawler, Path
from hostwise._errors import UsageError
from hostwise._settings.model import Settings
from hostwise._settings.sources import INHERITED, load_settings, worker_settings
from hostwise._tickets.brokers import state_urls
from hostwise._tickets.canvas import register_task
from hostwise._worker.deployment import Deployment
from hostwise._worker.joining import Installation, installations, installed_settings

installed_crawlers: WeakSet[Crawler] = WeakSet()


def install(app: Celery, redis: str | None = None, *, config: Path | None = None, **settings: Any) -> Crawler:
    """Use `app`'s broker for the crawl's workers, and its routes and result backend for callbacks.

    Call it once, where the app is made. It adds the task behind `Crawl.signature`, and changes nothing else. The
    crawler connects on first use. `hostwise worker -A MODULE` runs the app's worker and the crawl's.

    Args:
        app: Your Celery app.
        redis: The Redis for the state. By default the setting `redis`, or else the app's broker if that is Redis.
        config: The settings file. By default hostwise.toml.
        settings: Settings, as in hostwise.toml. Workers that are started with `-A` get them too.
    """
    if not isinstance(app, Celery):
        raise UsageError(f"install takes a Celery app, not {type(app).__name__}")
    if app in installations:
        raise UsageError("hostwise is installed on this app already: use the crawler that `install` returned")
    overrides = settings | ({"redis": redis} if redis else {})
    # Under `hostwise worker -A`, flags count too, and a file that has been spoilt since must not stop a restart.
    inherited = worker_settings() if INHERITED in os.environ else Settings()
    if not inherited.app:
        load_settings(config, overrides)  # a mistake should show at import, not in the first request
    installations[app] = Installation(config, overrides)

    def connect() -> Deployment:
        own = inherited if inherited.app else installed_settings(app)
        if own.redis:
            state_urls[app] = own.redis
        return Deployment(own, create=False, app=app)

    crawler = LazyCrawler(connect)
    installed_crawlers.add(crawler)
    register_task(app, lambda: crawler.deployment().tickets)
    return crawler

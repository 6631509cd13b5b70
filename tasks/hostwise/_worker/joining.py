"""The user's own Celery app: how it is found, and what `hostwise.install` was told. Nothing here changes it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from hostwise._errors import UsageError
from hostwise._settings.model import Settings
from hostwise._settings.sources import load_settings, merge, with_overrides
from hostwise._worker.apps_redis import redis_url_of

if TYPE_CHECKING:
    from celery import Celery

Config = str | os.PathLike[str] | None


@dataclass(frozen=True, slots=True)
class Installation:
    """The arguments of `hostwise.install`."""

    config: Config
    overrides: Mapping[str, Any]


installations: "WeakKeyDictionary[Celery, Installation]" = WeakKeyDictionary()


def users_app(settings: Settings) -> "Celery | None":
    """The app that the setting `app` names, with its task modules imported."""
    return _import_app(settings.app) if settings.app else None


def load_with_app(config: Config, overrides: Mapping[str, Any]) -> Settings:
    """As `load_settings`. If `app` is set, the arguments of its `install` call rank just below `overrides`."""
    path = overrides.get("app")
    if not path:
        settings = load_settings(config, overrides)
        if not (path := settings.app):
            return settings
    if (app := _import_app(path)) not in installations:
        return _without_broker(load_settings(config, overrides))
    return installed_settings(app, config, {**overrides, "app": path})


def installed_settings(app: "Celery", config: Config = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """The settings of an app that `install` was called on. Without `redis`, its broker holds the state too."""
    installation = installations[app]
    settings = _without_broker(
        load_settings(config or installation.config, merge(installation.overrides, overrides or {}))
    )
    if settings.redis:
        return settings
    if not (url := redis_url_of(app)):
        raise UsageError("no Redis is set, and the app's broker is not one: call hostwise.install(app, redis=URL)")
    return with_overrides(settings, {"redis": url})


def _without_broker(settings: Settings) -> Settings:
    if settings.broker:
        raise UsageError("hostwise uses the broker of your Celery app: remove the setting `broker`")
    return settings


@cache
def _import_app(path: str) -> "Celery":
    # Most commands need no Celery, which is slow to import.
    from celery import Celery
    from celery.app.utils import find_app

    try:
        app = find_app(path)
        if isinstance(app, Celery):
            app.loader.import_default_modules()  # which also sets Django up
            return app
    except Exception as error:
        raise UsageError(f"app: cannot import {path}: {type(error).__name__}: {error}") from error
    raise UsageError(f"app: {path} is not a Celery app")

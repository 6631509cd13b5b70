"""A crawling backend on Celery that treats each host as one well-mannered client would."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hostwise._api.crawl import Crawl
    from hostwise._api.crawler import Crawler
    from hostwise._api.install import install
    from hostwise._core.page import Page
    from hostwise._errors import HostwiseError, StageHalted, StorageError, UsageError
    from hostwise._http.failures import FetchError
    from hostwise._http.fast import FastAdapter
    from hostwise._model.decision import Decision
    from hostwise._model.receipt import Receipt
    from hostwise._model.reports import Result, Status
    from hostwise._model.request import Request
    from hostwise._tickets.ticket import Ticket
    from hostwise._watch.changes import Change
    from hostwise._worker.polite_task import PoliteTask

__all__ = [
    "Change",
    "Crawl",
    "Crawler",
    "Decision",
    "FastAdapter",
    "FetchError",
    "HostwiseError",
    "Page",
    "PoliteTask",
    "Receipt",
    "Request",
    "Result",
    "StageHalted",
    "Status",
    "StorageError",
    "Ticket",
    "UsageError",
    "install",
]

# Loaded on first use: a worker must patch the standard library before anything imports `ssl`.
_HOMES = {
    "Change": "_watch.changes",
    "Crawl": "_api.crawl",
    "Crawler": "_api.crawler",
    "Decision": "_model.decision",
    "FastAdapter": "_http.fast",
    "FetchError": "_http.failures",
    "HostwiseError": "_errors",
    "Page": "_core.page",
    "PoliteTask": "_worker.polite_task",
    "Receipt": "_model.receipt",
    "Request": "_model.request",
    "Result": "_model.reports",
    "StageHalted": "_errors",
    "Status": "_model.reports",
    "StorageError": "_errors",
    "Ticket": "_tickets.ticket",
    "UsageError": "_errors",
    "install": "_api.install",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hostwise' has no attribute {name!r}")
    return getattr(import_module(f"hostwise.{_HOMES[name]}"), name)

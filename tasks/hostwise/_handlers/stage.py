"""What a handler's stage does with a page: call the handler, then queue its requests and store its items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from hostwise._core.frontier.intake import take_in
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.page import entries_from
from hostwise._core.state.state import State
from hostwise._core.stored_pages import StoredPages
from hostwise._handlers.calling import Handler
from hostwise._handlers.item_encoding import encode_item
from hostwise._handlers.items import ItemStore, PageItems
from hostwise._handlers.jobs import Batch
from hostwise._handlers.runner import Work
from hostwise._model.receipt import Rejection
from hostwise._model.records import Entry
from hostwise._model.request import Request
from hostwise._settings.model import Settings

log = logging.getLogger("hostwise")


def load_handler(name: str, settings: Settings) -> Handler:
    return Handler(name, settings.handlers[name], settings.options.get(name, {}))


@dataclass(frozen=True, slots=True)
class Yielded:
    items: PageItems
    entries: list[Entry]


class HandlerStage:
    def __init__(self, name: str, settings: Settings, state: State) -> None:
        self.name = name
        self._handler = load_handler(name, settings)
        self._pages, self._items = StoredPages(state, settings), ItemStore(state)

    def prepare(self, works: Sequence[Work]) -> None:
        self._pages.read_ahead((work.entry, work.verdict) for work in works)

    def run(self, crawl: CrawlRules, work: Work) -> Yielded | None:
        page = self._pages.open(crawl, work.entry, work.verdict)
        assert page.fetched_at
        items, entries = PageItems(work.entry.id, page.url, page.fetched_at, []), list[Entry]()

        def take(value: object) -> None:
            if not isinstance(value, Request):
                items.items.extend(() if value is None else [encode_item(value)])
            elif isinstance(entry := next(entries_from(page, [value])), Rejection):
                log.warning("handler %s on %s yielded a bad request for %s: %s", self.name, page.url, *entry)
            else:
                entries.append(entry)

        self._handler.call(page, work.postponements, take)
        return Yielded(items, entries) if self._handler.yields else None

    def store(self, crawl: CrawlRules, batch: Batch, products: Sequence[Yielded]) -> list[str]:
        if entries := [entry for product in products for entry in product.entries]:
            take_in(self._pages.admission, crawl, entries, "caller")
        pages = [product.items for product in products if product.items.items]
        stem = self._items.write_batch(batch, pages) if pages else ""
        return [stem if product.items.items else "" for product in products]

    def close(self) -> None:
        self._handler.close()
